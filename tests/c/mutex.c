#include "support/tasks.h"

static gort_mutex *mutex;
static atomic_bool stop;

static int lock(UNUSED void *arg) { return gort_mutex_lock(mutex); }

static int unlock(UNUSED void *arg) { return gort_mutex_unlock(mutex); }

TIMING_TEST(held_mutex_times_out_even_for_its_holder) {
    mutex = gort_mutex_new();
    CHECK_OK(gort_mutex_lock_for(mutex, 0));
    CHECK_STATUS(gort_mutex_lock_for(mutex, 0), GORT_ETIMEOUT);
    CHECK_TIMES_OUT(gort_mutex_lock_for(mutex, 10 * MS), 10 * MS);
    CHECK_OK(gort_mutex_unlock(mutex));
    CHECK_OK(gort_mutex_lock_for(mutex, 0));
    gort_mutex_free(mutex);
}

ANY_TEST(unlocking_an_unlocked_mutex_changes_nothing) {
    mutex = gort_mutex_new();
    CHECK_STATUS(gort_mutex_unlock(mutex), GORT_EINVAL);
    CHECK_OK(gort_mutex_lock(mutex));
    CHECK_STATUS(gort_mutex_lock_for(mutex, 0), GORT_ETIMEOUT);
    CHECK_OK(gort_mutex_unlock(mutex));
    CHECK_STATUS(gort_mutex_unlock(mutex), GORT_EINVAL);
}

ANY_TEST(the_headers_inline_unlock_knows_the_librarys_layout) {
    mutex = gort_mutex_new();
    CHECK_OK(gort_mutex_lock(mutex));
    CHECK(gort_mutex_release_(mutex) && !gort_mutex_release_(mutex));
    CHECK_OK(gort_mutex_lock_for(mutex, 0));
    CHECK_OK((gort_mutex_unlock)(mutex));
    CHECK_STATUS(gort_mutex_unlock(NULL), GORT_EINVAL);
    CHECK_STATUS(gort_mutex_unlock((gort_mutex *)gort_sem_new(1)), GORT_EINVAL);
}

ANY_TEST(anyone_may_unlock_and_the_waiter_gets_it) {
    mutex = gort_mutex_new();
    CHECK_OK(gort_mutex_lock(mutex));
    FOR_EACH_KIND(kind) {
        task *waiter = start_parked(kind, lock, NULL);
        CHECK_OK(finish(start(kind, unlock, NULL)));
        CHECK_OK(finish(waiter));
        CHECK_STATUS(gort_mutex_lock_for(mutex, 0), GORT_ETIMEOUT);
    }
}

enum { PARTIES = 12, ROUNDS = 5000 };

static volatile int guarded;

static int increment_under_lock(void *index) {
    uint64_t random = 1 + AS_INT(index);
    for (int round = 0; round < ROUNDS; round++) {
        int status = gort_mutex_lock_for(mutex, random_below(&random, 30) * US);
        CHECK_OK(status == GORT_ETIMEOUT ? gort_mutex_lock(mutex) : status);
        int before = guarded;
        if (round % 64 == 0)
            gort_yield();
        guarded = before + 1;
        CHECK_OK(gort_mutex_unlock(mutex));
    }
    return GORT_OK;
}

TEST(goroutines_and_threads_exclude_each_other) {
    mutex = gort_mutex_new();
    task *tasks[PARTIES];
    for (int i = 0; i < PARTIES; i++)
        tasks[i] = start(i < 2 ? THREAD : GOROUTINE, increment_under_lock, AS_ARG(i));
    for (int i = 0; i < PARTIES; i++)
        CHECK_OK(finish(tasks[i]));
    CHECK_EQ(guarded, PARTIES * ROUNDS);
}

static void take_and_release(void *timeout_us) {
    int status = timeout_us ? gort_mutex_lock_for(mutex, AS_INT(timeout_us) * US) : lock(NULL);
    if (status != GORT_ETIMEOUT) {
        CHECK_OK(status);
        CHECK_OK(gort_mutex_unlock(mutex));
    }
}

static void release_as_the_first_waiter_times_out(void *timeout_us) {
    CHECK_OK(gort_mutex_lock(mutex));
    CHECK_OK(gort_go(take_and_release, timeout_us));
    gort_yield();
    CHECK_OK(gort_go(take_and_release, NULL));
    CHECK_OK(gort_sleep(50 * US));
    CHECK_OK(gort_mutex_unlock(mutex));
}

TEST(release_is_not_lost_on_a_waiter_that_times_out) {
    mutex = gort_mutex_new();
    for (int round = 0; round < 2000; round++)
        CHECK_OK(gort_run(release_as_the_first_waiter_times_out, AS_ARG(20 + round % 100)));
    CHECK_OK(gort_mutex_lock_for(mutex, 0));
}

static int relock_greedily(UNUSED void *arg) {
    while (!stop) {
        CHECK_OK(gort_mutex_lock(mutex));
        CHECK_OK(gort_sleep(100 * US));
        CHECK_OK(gort_mutex_unlock(mutex));
    }
    return GORT_OK;
}

ANY_TEST(greedy_holder_does_not_starve_a_waiter) {
    mutex = gort_mutex_new();
    task *greedy = start(GOROUTINE, relock_greedily, NULL);
    for (int i = 0; i < 10; i++) {
        CHECK_OK(gort_sleep(MS));
        CHECK_OK(gort_mutex_lock_for(mutex, 5 * SECOND));
        CHECK_OK(gort_mutex_unlock(mutex));
    }
    stop = true;
    CHECK_OK(finish(greedy));
}
