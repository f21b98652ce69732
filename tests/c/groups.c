// Groups: waiting, the first failure, limits, nesting and lifetime. cancellation.c has the rest.
#include "support/child.h"
#include "support/groups.h"

static atomic_int count;
static atomic_bool released;

static int nap_and_count(UNUSED void *arg) {
    CHECK_OK(gort_sleep(MS));
    count++;
    return GORT_OK;
}

ANY_TEST(wait_covers_every_task_and_the_group_can_be_reused) {
    gort_group *group = new_group();
    CHECK_OK(gort_group_wait(group, 0, NULL));
    for (int round = 1; round <= 3; round++) {
        for (int i = 0; i < 500; i++)
            go_in(group, nap_and_count, NULL);
        CHECK_EQ(result_of(group), 0);
        CHECK_EQ(count, 500 * round);
    }
    CHECK_OK(gort_group_status(group));
    gort_group_free(group);
}

static void branch(void *depth) {
    for (int i = 0; i < 2 && AS_INT(depth) > 0; i++)
        CHECK_OK(gort_go(branch, AS_ARG(AS_INT(depth) - 1)));
    nap_and_count(NULL);
}

static int start_tree(UNUSED void *arg) { return gort_go(branch, AS_ARG(9)); }

ANY_TEST(goroutines_inherit_their_starters_group) {
    gort_group *group = new_group();
    go_in(group, start_tree, NULL);
    CHECK_EQ(finish_group(group), 0);
    CHECK_EQ(count, 1023);
}

static int fail_when_cancelled(void *status) {
    CHECK_STATUS(await_cancellation(NULL), GORT_ECANCELED);
    count++;
    return AS_INT(status);
}

ANY_TEST(first_failure_is_kept_and_cancels_the_rest) {
    gort_group *group = new_group();
    for (int i = 0; i < 10; i++)
        go_in(group, fail_when_cancelled, AS_ARG(2));
    go_in(group, return_argument, AS_ARG(1));
    CHECK_EQ(result_of(group), 1);
    CHECK_EQ(count, 10);
    CHECK_STATUS(gort_group_status(group), GORT_ECANCELED);
    CHECK_OK(gort_cancelled());
    CHECK_EQ(finish_group(group), 1);
}

TIMING_TEST(wait_times_out_and_leaves_the_group_alone) {
    gort_group *group = new_group();
    go_in(group, await_flag, &released);
    int result = 99;
    CHECK_STATUS(gort_group_wait(group, 0, &result), GORT_ETIMEOUT);
    CHECK_TIMES_OUT(gort_group_wait(group, 10 * MS, &result), 10 * MS);
    CHECK_EQ(result, 99);
    CHECK_OK(gort_group_status(group));
    released = true;
    CHECK_EQ(finish_group(group), 0);
}

TEST(every_waiter_gets_the_result) {
    gort_group *group = new_group();
    go_in(group, fail_when_cancelled, AS_ARG(5));
    task *waiters[2];
    FOR_EACH_KIND(kind) waiters[kind] = start_parked(kind, result_of, group);
    CHECK_OK(gort_group_cancel(group));
    FOR_EACH_KIND(kind) CHECK_EQ(finish(waiters[kind]), 5);
    gort_group_free(group);
}

TEST(task_cannot_wait_for_a_group_that_holds_it) {
    gort_group *outer = new_group(), *inner = made(gort_group_new_child(outer));
    go_in(inner, result_of, outer);
    CHECK_STATUS(finish_group(inner), GORT_EINVAL);
    go_in(outer, result_of, outer);
    CHECK_STATUS(finish_group(outer), GORT_EINVAL);
}

ANY_TEST(parent_waits_for_its_child_but_does_not_share_its_failure) {
    gort_group *parent = new_group(), *child = made(gort_group_new_child(parent));
    go_in(child, await_flag, &released);
    go_in(child, return_argument, AS_ARG(3));
    CHECK_TIMES_OUT(gort_group_wait(parent, 10 * MS, NULL), 10 * MS);
    released = true;
    CHECK_EQ(result_of(parent), 0);
    CHECK_OK(gort_group_status(parent));
    CHECK_EQ(finish_group(child), 3);
    gort_group_free(parent);
}

static int start_detached(void *out) {
    gort_group *detached = *(gort_group **)out = made(gort_group_new_detached());
    return gort_group_go(detached, await_cancellation, NULL, 0);
}

ANY_TEST(detached_group_is_neither_waited_for_nor_cancelled) {
    gort_group *group = new_group(), *detached;
    go_in(group, start_detached, &detached);
    CHECK_EQ(result_of(group), 0);
    CHECK_OK(gort_group_cancel(group));
    gort_group_free(group);
    CHECK_TIMES_OUT(gort_group_wait(detached, 10 * MS, NULL), 10 * MS);
    CHECK_OK(gort_group_cancel(detached));
    CHECK_STATUS(finish_group(detached), GORT_ECANCELED);
}

static void leave_detached_work(UNUSED void *arg) {
    gort_group *detached = made(gort_group_new_detached());
    go_in(detached, start_tree, NULL);
    gort_group_free(detached);
}

ANY_TEST(run_waits_for_a_detached_group) {
    CHECK_OK(gort_run(leave_detached_work, NULL));
    CHECK_EQ(count, 1023);
}

static atomic_int running;

static int run_within_limit(void *limit) {
    CHECK_THAT(++running, <=, AS_INT(limit));
    nap_and_count(NULL);
    running--;
    return GORT_OK;
}

ANY_TEST(limit_bounds_the_tasks_that_run_at_once) {
    gort_group *group = new_group();
    CHECK_OK(gort_group_set_limit(group, 4));
    for (int i = 0; i < 200; i++)
        CHECK_OK(gort_group_go(group, run_within_limit, AS_ARG(4), GORT_FOREVER));
    CHECK_EQ(finish_group(group), 0);
    CHECK_EQ(count, 200);
}

static int go_when_there_is_room(void *group) {
    return gort_group_go(group, await_flag, &released, GORT_FOREVER);
}

static gort_group *full_group(void) {
    gort_group *group = new_group();
    CHECK_OK(gort_group_set_limit(group, 1));
    go_in(group, await_flag, &released);
    return group;
}

ANY_TEST(starter_that_gives_up_takes_no_room) {
    gort_group *group = full_group();
    CHECK_STATUS(gort_group_go(group, nap_and_count, NULL, 0), GORT_ETIMEOUT);
    CHECK_TIMES_OUT(gort_group_go(group, nap_and_count, NULL, 10 * MS), 10 * MS);
    gort_goroutine *first = spawn(go_when_there_is_room, group);
    settle();
    task *second = start_parked(THREAD, go_when_there_is_room, group);
    CHECK_OK(gort_cancel(first));
    CHECK_STATUS(join_and_free(first), GORT_ECANCELED);
    released = true;
    CHECK_OK(finish(second));
    CHECK_EQ(result_of(group), 0);
    go_in(group, nap_and_count, NULL);
    CHECK_EQ(finish_group(group), 0);
    CHECK_EQ(count, 1);
}

TEST(raising_or_removing_the_limit_admits_starters_in_order) {
    gort_group *group = full_group();
    task *starters[2];
    FOR_EACH_KIND(kind) starters[kind] = start_parked(kind, go_when_there_is_room, group);
    CHECK_OK(gort_group_set_limit(group, 2));
    CHECK_OK(finish(starters[0]));
    settle();
    CHECK(!starters[1]->done);
    CHECK_OK(gort_group_set_limit(group, 0));
    CHECK_OK(finish(starters[1]));
    released = true;
    CHECK_EQ(finish_group(group), 0);
}

ANY_TEST(end_and_cancellation_are_select_cases) {
    gort_group *group = new_group();
    CHECK_OK(select_on(group, GORT_ENDED, 0));
    go_in(group, await_flag, &released);
    CHECK_STATUS(select_on(group, GORT_CANCELLED, 0), GORT_ETIMEOUT);
    CHECK_TIMES_OUT(select_on(group, GORT_ENDED, 5 * MS), 5 * MS);
    FOR_EACH_KIND(kind) {
        gort_group *child = made(gort_group_new_child(group));
        task *watcher = start_parked(kind, select_cancellation, child);
        CHECK_OK(gort_group_cancel(child));
        CHECK_OK(finish(watcher));
        gort_group_free(child);
    }
    task *watcher = start_parked(GOROUTINE, select_end, group);
    released = true;
    gort_case cases[] = {{.on = group, .op = GORT_CANCELLED}, {.on = group, .op = GORT_ENDED}};
    CHECK_EQ(gort_select(cases, LENGTH(cases), GORT_FOREVER), 1);
    CHECK_OK(finish(watcher));
    CHECK_STATUS(select_on(group, GORT_RECV, 0), GORT_EINVAL);
    gort_group_free(group);
}

static int count_at_once(UNUSED void *arg) {
    count++;
    return GORT_OK;
}

// Polling sees the end before its waiters are told, so the next select races that announcement.
TEST(select_is_not_told_of_an_earlier_end, "procs=2") {
    gort_group *group = new_group();
    for (int64_t end = now_ns() + 500 * MS; now_ns() < end; count = 0) {
        go_in(group, count_at_once, NULL);
        while (gort_group_wait(group, 0, NULL) != GORT_OK) {
        }
        go_in(group, count_at_once, NULL);
        CHECK_OK(select_end(group));
        CHECK_EQ(count, 2);
    }
    gort_group_free(group);
}

ANY_TEST(free_wakes_waiters_and_the_goroutines_go_on) {
    gort_group *group = full_group(), *child = made(gort_group_new_child(group));
    const gort_task waits[] = {result_of, go_when_there_is_room, select_end, select_cancellation};
    task *waiters[2][LENGTH(waits)];
    FOR_EACH_KIND(kind) for (size_t i = 0; i < LENGTH(waits); i++)
        waiters[kind][i] = start_parked(kind, waits[i], group);
    gort_group_free(group);
    FOR_EACH_KIND(kind) for (size_t i = 0; i < LENGTH(waits); i++)
        CHECK_STATUS(finish(waiters[kind][i]), GORT_ECLOSED);
    go_in(child, nap_and_count, NULL);
    CHECK_EQ(finish_group(child), 0);
    released = true;
    AWAIT(gort_num_goroutines() == (gort_id() ? 1 : 0));
}

ANY_TEST(group_is_freed_as_soon_as_wait_returns) {
    for (int round = 0; round < 10000; round++) {
        gort_group *group = new_group();
        CHECK_OK(gort_group_set_limit(group, round % 3 ? 0 : 2));
        go_in(group, return_argument, AS_ARG(0));
        go_in(group, return_argument, AS_ARG(round));
        CHECK_EQ(finish_group(group), round);
    }
}

enum { DEPTH = 200000 };

// Returns the innermost of the groups, which alone keeps the others alive.
static gort_group *nest_within(gort_group *root, int depth) {
    gort_group *leaf = made(gort_group_new_child(root));
    for (int i = 1; i < depth; i++) {
        gort_group *parent = leaf;
        leaf = made(gort_group_new_child(parent));
        gort_group_free(parent);
    }
    return leaf;
}

ANY_TEST(groups_nest_deeper_than_a_stack_could) {
    gort_group *root = new_group(), *leaf = nest_within(root, DEPTH);
    go_in(leaf, fail_when_cancelled, AS_ARG(0));
    CHECK_STATUS(gort_group_wait(root, 0, NULL), GORT_ETIMEOUT);
    CHECK_OK(gort_group_cancel(root));
    CHECK_EQ(finish_group(root), 0);
    CHECK_EQ(count, 1);
    gort_group_free(leaf);
}

static int run_many_groups(UNUSED void *arg) {
    for (int i = 0; i < DEPTH; i++) {
        gort_group *group = new_group();
        go_in(group, count_at_once, NULL);
        CHECK_EQ(finish_group(group), 0);
    }
    return GORT_OK;
}

// It would take minutes if each wait looked at every group around the caller.
TEST(wait_costs_the_same_at_any_depth, "procs=1") {
    gort_group *root = new_group(), *leaf = nest_within(root, DEPTH);
    go_in(leaf, run_many_groups, NULL);
    CHECK_EQ(finish_group(root), 0);
    CHECK_EQ(count, DEPTH);
    gort_group_free(leaf);
}

static int go_at_once(void *group) { return gort_group_go(group, await_flag, &released, 0); }

// The first goroutine of a deep group takes a while to be counted in every group around it.
TEST(second_starter_finds_its_goroutine_counted_all_the_way_up, "procs=2") {
    gort_group *root = new_group(), *leaf = nest_within(root, DEPTH);
    for (int round = 0; round < 10; round++) {
        released = false;
        task *first = start(THREAD, go_at_once, leaf);
        while (gort_group_wait(leaf, 0, NULL) == GORT_OK) {
        }
        CHECK_OK(go_at_once(leaf));
        CHECK_STATUS(gort_group_wait(root, 0, NULL), GORT_ETIMEOUT);
        CHECK_OK(finish(first));
        released = true;
        CHECK_EQ(result_of(root), 0);
    }
}

static void use_up_groups(int rounds) {
    gort_group *parent = new_group();
    for (int round = 0; round < rounds; round++) {
        gort_group *group = made(gort_group_new_child(parent));
        CHECK_OK(gort_group_set_timeout(group, 3600 * SECOND));
        CHECK_OK(gort_group_enter(group));
        gort_goroutine_free(spawn(await_cancellation, NULL));
        CHECK_OK(gort_shield(count_at_once, NULL, GORT_FOREVER));
        CHECK_OK(gort_group_leave(group));
        go_in(group, return_argument, AS_ARG(1));
        gort_group_free(group);
        if (round % 100 == 99)
            CHECK_EQ(result_of(parent), 0);
    }
    CHECK_EQ(finish_group(parent), 0);
}

ANY_TEST(groups_and_handles_give_their_memory_back) {
    use_up_groups(1000);
    int64_t before = memory_figure("VmRSS:");
    use_up_groups(100000);
    CHECK_THAT(memory_figure("VmRSS:") - before, <, 8 << 20);
}

static gort_group *inherited;
static gort_goroutine *inherited_handle;

static void use_inherited_group(void) {
    CHECK_STATUS(result_of(inherited), GORT_ECLOSED);
    CHECK_STATUS(select_end(inherited), GORT_ECLOSED);
    CHECK_STATUS(select_cancellation(inherited), GORT_ECLOSED);
    CHECK_STATUS(go_when_there_is_room(inherited), GORT_ECLOSED);
    CHECK_STATUS(gort_group_set_timeout(inherited, MS), GORT_ECLOSED);
    CHECK_STATUS(gort_group_enter(inherited), GORT_ECLOSED);
    CHECK(!gort_group_new_child(inherited));
    CHECK_STATUS(join_and_free(inherited_handle), GORT_ECLOSED);
    CHECK_OK(gort_group_cancel(inherited));
    CHECK_OK(gort_cancelled());
    CHECK_OK(gort_group_leave(inherited));
    gort_group_free(inherited);

    gort_group *own = new_group();
    go_in(own, await_cancellation, NULL);
    CHECK_OK(gort_group_set_timeout(own, MS));
    CHECK_STATUS(finish_group(own), GORT_ETIMEOUT);
}

ANY_TEST(parents_groups_are_closed_in_a_forked_child) {
    inherited = full_group();
    CHECK_OK(gort_group_set_timeout(inherited, 3600 * SECOND));
    task *waiter = start_parked(THREAD, result_of, inherited);
    CHECK_OK(gort_group_enter(inherited));
    inherited_handle = spawn(await_flag, &released);
    CHECK_QUIET_SUCCESS(run_child(use_inherited_group));
    CHECK_OK(gort_group_leave(inherited));
    released = true;
    CHECK_EQ(finish(waiter), 0);
    CHECK_OK(gort_group_status(inherited));
}

static int fork_under_shield(void *pid) {
    *(pid_t *)pid = fork();
    return GORT_OK;
}

static void exit_late(UNUSED void *arg) {
    CHECK_OK(gort_sleep(50 * MS));
    _exit(7);
}

static void fork_and_start(void *pid) {
    CHECK_OK(gort_shield(fork_under_shield, pid, GORT_FOREVER));
    if (*(pid_t *)pid == 0)
        CHECK_OK(gort_go(exit_late, NULL));
}

TEST(child_forked_under_a_group_waits_for_its_goroutines) {
    pid_t pid;
    int status;
    CHECK_OK(gort_run(fork_and_start, &pid));
    CHECK_SYS(pid);
    CHECK_SYS(waitpid(pid, &status, 0));
    CHECK_EQ(status, W_EXITCODE(7, 0));
}

ANY_TEST(misuse_is_refused) {
    gort_group *group = new_group();
    gort_goroutine *goroutine = spawn(return_argument, NULL);
    gort_chan *chan = int_chan(0);
    void *not_groups[] = {NULL, goroutine, chan};
    for (size_t i = 0; i < LENGTH(not_groups); i++) {
        CHECK_STATUS(gort_group_go(not_groups[i], return_argument, NULL, 0), GORT_EINVAL);
        CHECK_STATUS(gort_group_wait(not_groups[i], 0, NULL), GORT_EINVAL);
        CHECK_STATUS(gort_group_cancel(not_groups[i]), GORT_EINVAL);
        CHECK_STATUS(gort_group_set_timeout(not_groups[i], MS), GORT_EINVAL);
        CHECK_STATUS(gort_group_set_limit(not_groups[i], 1), GORT_EINVAL);
        CHECK_STATUS(gort_group_status(not_groups[i]), GORT_EINVAL);
        CHECK_STATUS(gort_group_enter(not_groups[i]), GORT_EINVAL);
        CHECK(!gort_group_new_child(not_groups[i]));
        gort_group_free(not_groups[i]);
    }
    CHECK_STATUS(gort_group_go(group, NULL, NULL, 0), GORT_EINVAL);
    CHECK_STATUS(gort_group_leave(group), GORT_EINVAL);
    CHECK_STATUS(gort_shield(NULL, NULL, 0), GORT_EINVAL);
    CHECK_STATUS(join(group), GORT_EINVAL);
    CHECK_STATUS(gort_cancel(NULL), GORT_EINVAL);
    CHECK_STATUS(gort_spawn(return_argument, NULL, NULL, NULL), GORT_EINVAL);
    CHECK_EQ(join_and_free(goroutine), 0);
    CHECK_STATUS(gort_spawn(NULL, NULL, NULL, &goroutine), GORT_EINVAL);
    CHECK(!goroutine);
}

static gort_group *reused;
static atomic_int rounds_begun;

// With one P, this runs only once its starter is parked.
static int announce_round(UNUSED void *arg) {
    rounds_begun++;
    return GORT_OK;
}

static int wait_in_each_round(void *gate) {
    int64_t end = now_ns() + SECOND;
    for (int round = 0; now_ns() < end; round++) {
        go_in(reused, announce_round, NULL);
        CHECK_OK(round % 2 ? gort_group_wait(reused, 20 * SECOND, NULL) : select_on(reused, GORT_ENDED, 20 * SECOND));
        CHECK_OK(send_int(gate, round));
        CHECK_OK(result_of(reused));
    }
    return GORT_OK;
}

static int pass_gate(void *gate) { return recv_int(gate) < 0; }

TEST(an_end_wakes_the_waiters_even_if_the_group_is_reused_at_once, "alone procs=1 GORT_PREEMPT=0") {
    reused = new_group();
    gort_chan *gate = int_chan(0);
    task *waiter = start(GOROUTINE, wait_in_each_round, gate);
    for (int round = 0;; round++) {
        while (rounds_begun <= round && !waiter->done)
            sched_yield();
        if (waiter->done)
            break;
        for (int looks = 1; gort_group_wait(reused, 0, NULL) != GORT_OK; looks++)
            if (looks % 1000 == 0)
                sched_yield();
        go_in(reused, pass_gate, gate);
    }
    CHECK_OK(finish(waiter));
}
