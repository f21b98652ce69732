// Races cancellation, timeouts, close and free against every primitive, and counts that nothing is
// lost or doubled.
#include "support/tasks.h"

enum { RACERS = 6, PERMITS = 3, ENOUGH = 200 };

static void *object, *other;
static atomic_int readers, writers, taken, given, successes, expiries, cancellations;
static atomic_bool stop;

// One try at the object, which gives the status of its wait.
static int (*attempt)(int64_t timeout, uint64_t *seed);

static int64_t moment(uint64_t *seed) { return random_below(seed, 100) * US; }

static void dawdle(uint64_t *seed) {
    if (random_below(seed, 2))
        gort_sleep(moment(seed));
    else
        gort_yield();
}

// Each try has a timeout, a deadline that cancels it, or both.
static int race(void *index) {
    uint64_t seed = 1 + AS_INT(index);
    while (!stop) {
        gort_group *group = gort_group_new();
        uint32_t way = random_below(&seed, 3);
        // On a slow machine every try would end before its turn came.
        int64_t patience = successes < ENOUGH && expiries > 10 * ENOUGH ? 1000 : 1;
        CHECK_OK(gort_group_set_timeout(group, way == 0 ? GORT_FOREVER : patience * moment(&seed)));
        CHECK_OK(gort_group_enter(group));
        int status = attempt(way == 1 ? GORT_FOREVER : patience * moment(&seed), &seed);
        CHECK_OK(gort_group_leave(group));
        gort_group_free(group);
        CHECK(status == GORT_OK || status == GORT_ETIMEOUT || status == GORT_ECANCELED);
        ++*(status == GORT_OK ? &successes : status == GORT_ETIMEOUT ? &expiries : &cancellations);
    }
    return 0;
}

// Goes on until each outcome has been seen often, calling `meanwhile` all the while.
static void run_race(int (*one_try)(int64_t, uint64_t *), void (*meanwhile)(uint64_t *seed)) {
    attempt = one_try;
    task *racers[RACERS];
    for (int i = 0; i < RACERS; i++)
        racers[i] = start(i % 3 ? GOROUTINE : THREAD, race, AS_ARG(i));
    uint64_t seed = 99;
    int64_t end = now_ns() + 200 * MS;
    while (now_ns() < end || successes < ENOUGH || expiries < ENOUGH || cancellations < ENOUGH) {
        meanwhile(&seed);
        dawdle(&seed);
    }
    stop = true;
    for (int i = 0; i < RACERS; i++)
        finish(racers[i]);
}

static void hold(atomic_int *holders, uint64_t *seed) {
    ++*holders;
    CHECK(writers == 0 || (writers == 1 && readers == 0));
    dawdle(seed);
    --*holders;
}

static int try_mutex(int64_t timeout, uint64_t *seed) {
    int status = gort_mutex_lock_for(object, timeout);
    if (status == GORT_OK) {
        hold(&writers, seed);
        CHECK_OK(gort_mutex_unlock(object));
    }
    return status;
}

// An endless wait, which a lost wake-up would leave parked. So are those of the next two cases.
static void insist_on_mutex(uint64_t *seed) { CHECK_OK(try_mutex(GORT_FOREVER, seed)); }

TEST(mutex) {
    object = gort_mutex_new();
    run_race(try_mutex, insist_on_mutex);
    CHECK_OK(gort_mutex_lock_for(object, 0));
}

static int try_rwmutex(int64_t timeout, uint64_t *seed) {
    bool writes = random_below(seed, 2);
    int status = writes ? gort_rwmutex_lock_for(object, timeout) : gort_rwmutex_rlock_for(object, timeout);
    if (status == GORT_OK) {
        hold(writes ? &writers : &readers, seed);
        CHECK_OK(writes ? gort_rwmutex_unlock(object) : gort_rwmutex_runlock(object));
    }
    return status;
}

static void insist_on_rwmutex(uint64_t *seed) { CHECK_OK(try_rwmutex(GORT_FOREVER, seed)); }

TEST(rwmutex) {
    object = gort_rwmutex_new();
    run_race(try_rwmutex, insist_on_rwmutex);
    CHECK_OK(gort_rwmutex_lock_for(object, 0));
}

static int try_semaphore(int64_t timeout, uint64_t *seed) {
    int count = 1 + random_below(seed, PERMITS), status = gort_sem_acquire(object, count, timeout);
    if (status == GORT_OK) {
        CHECK_THAT(taken += count, <=, PERMITS);
        dawdle(seed);
        taken -= count;
        CHECK_OK(gort_sem_release(object, count));
    }
    return status;
}

static void insist_on_semaphore(uint64_t *seed) { CHECK_OK(try_semaphore(GORT_FOREVER, seed)); }

TEST(semaphore) {
    object = gort_sem_new(PERMITS);
    run_race(try_semaphore, insist_on_semaphore);
    CHECK_STATUS(gort_sem_release(object, 1), GORT_EINVAL);
    CHECK_OK(gort_sem_acquire(object, PERMITS, 0));
}

static bool is_patient_waiting;

static int try_cond(int64_t timeout, uint64_t *seed) {
    CHECK_OK(gort_mutex_lock(other));
    int status = gort_cond_wait(object, other, timeout);
    taken += status == GORT_OK;
    CHECK_OK(gort_mutex_unlock(other));
    dawdle(seed);
    return status;
}

static int wait_patiently(UNUSED void *arg) {
    CHECK_OK(gort_mutex_lock(other));
    for (; !stop; taken++) {
        is_patient_waiting = true;
        CHECK_OK(gort_cond_wait(object, other, GORT_FOREVER));
    }
    return gort_mutex_unlock(other);
}

// One waiter never gives up, so every signal has somebody to wake.
static void signal_one(UNUSED uint64_t *seed) {
    CHECK_OK(gort_mutex_lock(other));
    if (is_patient_waiting) {
        CHECK_OK(gort_cond_signal(object));
        given++;
    }
    CHECK_OK(gort_mutex_unlock(other));
    while (taken < given)
        gort_yield();
    CHECK_EQ(taken, given);
}

TEST(cond) {
    object = gort_cond_new();
    other = gort_mutex_new();
    start(GOROUTINE, wait_patiently, NULL);
    run_race(try_cond, signal_one);
    CHECK_EQ(taken, given);
}

static _Atomic int64_t sent, received;

static int try_channel(int64_t timeout, uint64_t *seed) {
    int value = random_below(seed, 1000), sends = random_below(seed, 2), status;
    gort_case cases[] = {{object, &value, sends ? GORT_SEND : GORT_RECV, 0}, {other, NULL, GORT_RECV, 0}};
    if (random_below(seed, 2))
        status = gort_select(cases, 2, timeout);
    else
        status = sends ? gort_chan_send(object, &value, timeout) : gort_chan_recv(object, &value, timeout);
    if (status == GORT_OK)
        *(sends ? &sent : &received) += 1000000 + value;
    dawdle(seed);
    return status;
}

static void race_channel(size_t capacity) {
    object = int_chan(capacity);
    other = int_chan(0);
    run_race(try_channel, dawdle);
    for (int value; gort_chan_recv(object, &value, 0) == GORT_OK;)
        received += 1000000 + value;
    CHECK_EQ(sent, received);
}

TEST(unbuffered_channel_and_select) { race_channel(0); }
TEST(buffered_channel_and_select) { race_channel(1); }

static int try_timer(int64_t timeout, uint64_t *seed) {
    gort_case only = {object, NULL, GORT_RECV, 0};
    return random_below(seed, 2) ? gort_timer_wait(object, timeout, NULL) : gort_select(&only, 1, timeout);
}

// Each tick that is scheduled is either received or reported as withdrawn.
static void restart_timer(uint64_t *seed) {
    if (random_below(seed, 4) == 0)
        given -= gort_timer_stop(object);
    given += 1 - gort_timer_reset(object, moment(seed));
}

TEST(timer) {
    object = gort_timer_new(0);
    given = 1;
    run_race(try_timer, restart_timer);
    given -= gort_timer_stop(object);
    CHECK_EQ(successes, given);
}

static int try_ticker(int64_t timeout, UNUSED uint64_t *seed) {
    int64_t due;
    int status = gort_ticker_wait(object, timeout, &due);
    if (status == GORT_OK)
        CHECK_EQ(gort_map_swap(other, &due, sizeof due, NULL, NULL), 0);
    return status;
}

TEST(ticker_gives_no_tick_twice) {
    object = gort_ticker_new(100 * US);
    other = gort_map_new();
    run_race(try_ticker, dawdle);
}

static int try_delayed(int64_t timeout, uint64_t *seed) {
    gort_delayed *delayed;
    int status = gort_after_func(moment(seed), count_up, &taken, &delayed);
    if (status != GORT_OK)
        return status;
    given++;
    dawdle(seed);
    given += gort_delayed_reset(delayed, moment(seed)) == 0;
    status = gort_sleep(timeout == GORT_FOREVER ? MS : timeout);
    int was_stopped = gort_delayed_stop(delayed);
    given -= was_stopped;
    gort_delayed_free(delayed);
    return status == GORT_OK && was_stopped ? GORT_ETIMEOUT : status;
}

TEST(delayed_function_runs_or_is_reported_stopped) {
    run_race(try_delayed, dawdle);
    AWAIT(gort_num_goroutines() == 0);
    CHECK_EQ(taken, given);
}

// An object that is made so that waits on it park.
typedef struct {
    void *(*make)(void);
    int (*wait)(void *object, int64_t timeout);
    // Lets the waiters succeed, or some of them.
    void (*release)(void *object);
    void (*free)(void *object);
} primitive;

#define PRIMITIVE(name, type, make_it, prepare, wait_for_it, release_it)                           \
    static void *make_##name(void) {                                                               \
        type *it = make_it;                                                                        \
        CHECK_OK(prepare);                                                                         \
        return it;                                                                                 \
    }                                                                                              \
    static int wait_##name(void *it, int64_t timeout) { return wait_for_it; }                      \
    static void release_##name(void *it) { CHECK_THAT(release_it, >=, 0); }                        \
    static void free_##name(void *it) { type##_free(it); }                                         \
    static const primitive name = {make_##name, wait_##name, release_##name, free_##name};

static int wait_in_cond(void *cond, int64_t timeout) {
    gort_mutex *mutex = gort_mutex_new();
    CHECK_OK(gort_mutex_lock(mutex));
    int status = gort_cond_wait(cond, mutex, timeout);
    CHECK_OK(gort_mutex_unlock(mutex));
    gort_mutex_free(mutex);
    return status;
}

static int select_one(void *on, int64_t timeout) {
    gort_case only = {on, NULL, GORT_RECV, 0};
    int index = gort_select(&only, 1, timeout);
    return index < 0 ? index : only.status;
}

PRIMITIVE(channel, gort_chan, int_chan(1), 0, gort_chan_recv(it, NULL, timeout), send_seven(it))
PRIMITIVE(closing, gort_chan, int_chan(0), 0, select_one(it, timeout), gort_chan_close(it))
PRIMITIVE(mutex, gort_mutex, gort_mutex_new(), gort_mutex_lock(it), gort_mutex_lock_for(it, timeout),
          gort_mutex_unlock(it))
PRIMITIVE(wg, gort_wg, gort_wg_new(), gort_wg_add(it, 1), gort_wg_wait(it, timeout), gort_wg_done(it))
PRIMITIVE(writing, gort_rwmutex, gort_rwmutex_new(), gort_rwmutex_rlock(it),
          gort_rwmutex_lock_for(it, timeout), gort_rwmutex_runlock(it))
PRIMITIVE(reading, gort_rwmutex, gort_rwmutex_new(), gort_rwmutex_lock(it),
          gort_rwmutex_rlock_for(it, timeout), gort_rwmutex_unlock(it))
PRIMITIVE(sem, gort_sem, gort_sem_new(1), gort_sem_acquire(it, 1, 0), gort_sem_acquire(it, 1, timeout),
          gort_sem_release(it, 1))
PRIMITIVE(cond, gort_cond, gort_cond_new(), 0, wait_in_cond(it, timeout), gort_cond_signal(it))
PRIMITIVE(timer, gort_timer, gort_timer_new(GORT_FOREVER), 0, select_one(it, timeout), gort_timer_reset(it, 0))
PRIMITIVE(ticker, gort_ticker, gort_ticker_new(GORT_FOREVER), 0, gort_ticker_wait(it, timeout, NULL),
          gort_ticker_reset(it, 3600 * SECOND))

static const primitive *subject;
static int64_t expiry;
static atomic_int arrived;

static int wait_for_the_end(void *index) {
    arrived++;
    int64_t left = expiry - gort_now();
    int status = subject->wait(object, AS_INT(index) % 2 ? left : GORT_FOREVER);
    CHECK(status == GORT_OK || status == GORT_ECLOSED || status == GORT_ETIMEOUT || status == GORT_ECANCELED);
    successes += status == GORT_OK;
    return 0;
}

static int cancel(void *group) { return gort_group_cancel(group); }

// The next round reuses the memory, so a waiter that touched a freed object would corrupt it.
static void race_free(const primitive *chosen, int most_successes) {
    uint64_t seed = 7;
    subject = chosen;
    for (int round = 0; round < 40; round++) {
        gort_group *group = gort_group_new(), *cancelled = gort_group_new_child(group);
        object = subject->make();
        arrived = successes = 0;
        expiry = gort_now() + 2 * MS;
        for (int i = 0; i < 4; i++)
            CHECK_OK(gort_group_go(i < 2 ? group : cancelled, wait_for_the_end, AS_ARG(i), 0));
        // Without preemption, one that has arrived and is not running is inside its wait.
        while (arrived < 4 || find_threads(") R ", NULL))
            gort_sleep(100 * US);
        gort_sleep(expiry - gort_now() - moment(&seed));
        CHECK_OK(gort_group_go(group, cancel, cancelled, 0));
        bool releases = round % 2;
        if (releases)
            subject->release(object);
        subject->free(object);
        CHECK_OK(gort_group_wait(group, GORT_FOREVER, NULL));
        CHECK_THAT(successes, <=, releases ? most_successes : 0);
        gort_group_free(cancelled);
        gort_group_free(group);
    }
}

GO_TEST(free_races_with_timeouts_cancellation_and_success, "GORT_PREEMPT=0") {
    race_free(&channel, 1);
    race_free(&closing, 0);
    race_free(&mutex, 1);
    race_free(&wg, 4);
    race_free(&writing, 1);
    race_free(&reading, 4);
    race_free(&sem, 1);
    race_free(&cond, 1);
    race_free(&timer, 1);
    race_free(&ticker, 0);
}

static int wait_forever(UNUSED void *arg) { return subject->wait(object, GORT_FOREVER); }

ANY_TEST(free_wakes_waiters_with_closed) {
    const primitive *all[] = {&writing, &reading, &sem, &cond, &timer, &ticker};
    for (size_t i = 0; i < LENGTH(all); i++) {
        subject = all[i];
        object = subject->make();
        task *goroutine = start_parked(GOROUTINE, wait_forever, NULL);
        task *thread = start_parked(THREAD, wait_forever, NULL);
        subject->free(object);
        CHECK_STATUS(finish(goroutine), GORT_ECLOSED);
        CHECK_STATUS(finish(thread), GORT_ECLOSED);
    }
}

static void release(void *it) { subject->release(it); }

ANY_TEST(object_is_freed_as_soon_as_the_wait_returns) {
    const primitive *all[] = {&writing, &reading, &sem, &timer};
    for (int round = 0; round < 4000; round++) {
        subject = all[round / 1000];
        void *it = subject->make();
        CHECK_OK(gort_go(release, it));
        CHECK_OK(subject->wait(it, GORT_FOREVER));
        subject->free(it);
    }
}

static void run_slowly(void *runs) {
    gort_sleep(50 * US);
    count_up(runs);
}

enum { ONCES = 1 << 16 };
static gort_once *onces[ONCES];
static atomic_int runs[ONCES];

static int try_once(int64_t timeout, UNUSED uint64_t *seed) {
    int index = taken, status = gort_once_do_for(onces[index % ONCES], run_slowly, &runs[index % ONCES], timeout);
    if (status == GORT_OK) {
        CHECK_EQ(runs[index % ONCES], 1);
        atomic_compare_exchange_strong(&taken, &index, index + 1);
    }
    return status;
}

TEST(once) {
    for (int i = 0; i < ONCES; i++)
        onces[i] = gort_once_new();
    run_race(try_once, dawdle);
}
