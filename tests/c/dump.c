// The goroutine dump, and the statistics.
#include "support/child.h"
#include "support/shell.h"
#include "support/tasks.h"

#include <errno.h>
#include <poll.h>
#include <pthread.h>

static gort_chan *chan;
static atomic_int count;
static atomic_bool stop;

static char *dump(void) {
    static char text[1 << 16];
    int fd = memfd_create("dump", 0);
    CHECK_OK(gort_dump(fd));
    text[pread(fd, text, sizeof text - 1, 0)] = 0;
    close(fd);
    return text;
}

__attribute__((format(printf, 1, 2))) static const char *formatted(const char *format, ...) {
    static char text[512];
    va_list args;
    va_start(args, format);
    vsnprintf(text, sizeof text, format, args);
    va_end(args);
    return text;
}

// The entry of a new dump in which `part` stands, once there is one.
static const char *await_entry(const char *part) {
    char *entry;
    AWAIT((entry = strstr(dump(), part)));
    char *end = strstr(entry, "\n\n");
    if (end)
        end[1] = 0;
    return entry;
}

enum { GO_LINE = __LINE__ + 2 };
static void go_named(gort_fn fn, void *arg, const char *name) {
    CHECK_OK(gort_go_with(fn, arg, &(gort_go_options){.size = sizeof(gort_go_options), .name = name}));
}

enum { WAIT_LINE = __LINE__ + 3 };
__attribute__((noinline)) static void take_job(void) {
    count++;
    CHECK_OK(gort_chan_recv(chan, NULL, GORT_FOREVER));
}

static void consume(UNUSED void *arg) {
    take_job();
    count--;
}

static void doze(UNUSED void *arg) { CHECK_OK(gort_sleep(3600 * SECOND)); }

ANY_TEST(shows_name_state_time_backtrace_and_start) {
    chan = int_chan(0);
    int64_t began = now_ns();
    go_named(consume, NULL, "a \"quoted\"\nname");
    AWAIT(count == 1);
    CHECK_OK(gort_sleep(1200 * MS));
    const char *text = dump(), *part = " \"a \\\"quoted\\\"\\nname\" waits in gort_chan_recv, for ";
    CHECK_CONTAINS(text, part);
    double seconds = atof(strstr(text, part) + strlen(part));
    CHECK(seconds >= 1.0 && seconds <= (double)(now_ns() - began) / SECOND + 0.1);
    CHECK_CONTAINS(text, formatted("dump.c:%d)\n    at consume (", WAIT_LINE));
    CHECK_CONTAINS(text, formatted(" s, on %p\n    at take_job (", (void *)chan));
    CHECK_CONTAINS(text, formatted("\n    started at go_named (%s:%d) to run consume\n", __FILE__, GO_LINE));
    CHECK(!strstr(text, "..."));
    CHECK_OK(send_seven(chan));
}

static int doze_as_task(void *arg) {
    doze(arg);
    return 0;
}

static void dump_first_goroutine(UNUSED void *arg) {
    CHECK_CONTAINS(await_entry(" is running\n"), " to run dump_first_goroutine\n");
    CHECK_CONTAINS(await_entry(" is running\n"), "    started at test_each_way_to_start_is_placed (");
}

TEST(each_way_to_start_is_placed, "procs=1") {
    CHECK_OK(gort_run(dump_first_goroutine, NULL));
    CHECK_OK(gort_run_pinned(dump_first_goroutine, NULL));
    gort_goroutine *handle;
    const int first = __LINE__ + 1;
    CHECK_OK(gort_go(doze, NULL));
    CHECK_OK(gort_go_with(doze, NULL, NULL));
    CHECK_OK(gort_spawn(doze_as_task, NULL, NULL, &handle));
    CHECK_OK(gort_group_go(gort_group_new(), doze_as_task, NULL, 0));
    CHECK_OK(gort_after_func(3600 * SECOND, doze, NULL, NULL));
    const char *text = dump();
    for (int line = first; line < first + 5; line++)
        CHECK_CONTAINS(text, formatted("started at test_each_way_to_start_is_placed (%s:%d)", __FILE__, line));
}

static void select_on_two(void *other) {
    gort_case cases[] = {{chan, NULL, GORT_RECV, 0}, {NULL, NULL, GORT_RECV, 0}, {other, NULL, GORT_RECV, 0}};
    gort_select(cases, 3, GORT_FOREVER);
}

static void join(void *handle) { gort_join(handle, GORT_FOREVER, NULL); }
static void lock(void *mutex) { gort_mutex_lock(mutex); }
static void receive(void *from) { gort_chan_recv(from, NULL, GORT_FOREVER); }
static void await_input(void *fd) { gort_wait_fd(AS_INT(fd), POLLIN, GORT_FOREVER); }

static void accept_one(void *listener) {
    gort_socket *conn;
    gort_accept(listener, GORT_FOREVER, &conn);
}

TEST(says_what_each_waits_on, "procs=2") {
    gort_chan *other = int_chan(0);
    gort_mutex *mutex = gort_mutex_new();
    gort_goroutine *sleeper;
    gort_socket *listener;
    int ends[2];
    chan = int_chan(0);
    CHECK_SYS(pipe(ends));
    CHECK_OK(gort_mutex_lock(mutex));
    CHECK_OK(gort_listen("tcp", "127.0.0.1:0", &listener));
    CHECK_OK(gort_spawn(doze_as_task, NULL, NULL, &sleeper));
    go_named(select_on_two, other, "select");
    go_named(join, sleeper, "join");
    go_named(lock, mutex, "lock");
    go_named(await_input, AS_ARG(ends[0]), "poll");
    go_named(accept_one, listener, "accept");
    go_named(receive, chan, "receive");
    go_named(receive, other, "receive");
    CHECK_CONTAINS(await_entry("\"select\" waits"), formatted(", on %p or %p\n", (void *)chan, (void *)other));
    CHECK_CONTAINS(await_entry("\"join\" waits"), formatted(", on goroutine %d\n", (int)gort_goroutine_id(sleeper)));
    CHECK_CONTAINS(await_entry("\"lock\" waits"), formatted(", on %p\n", (void *)mutex));
    CHECK_CONTAINS(await_entry("\"poll\" waits"), formatted(", on descriptor %d\n", ends[0]));
    CHECK_CONTAINS(await_entry("\"accept\" waits"), formatted(", on descriptor %d\n", gort_socket_fd(listener)));
    await_entry(formatted(", on %p (others differ); 1 more alike", (void *)chan));
    CHECK(!strstr(await_entry(" waits in gort_sleep with a timeout, for "), ", on "));
}

__attribute__((noipa)) static void compute(void) {
    while (!stop) {
    }
}

// Without optimisation, a function's caller can be found only through its frame pointer.
__attribute__((noipa, optimize("O0"))) static void block_in_read(void) {
    char buffer[300];
    int ends[2];
    CHECK_SYS(pipe(ends));
    FAIL("read gave %zd", read(ends[0], buffer, sizeof buffer));
}

// A signal would end this call with EINTR, whatever its handler asked for.
__attribute__((noipa)) static void block_in_poll(void) { FAIL("poll gave %d", poll(NULL, 0, -1)); }

__attribute__((noipa)) static void wait_locked(void) {
    CHECK_OK(gort_lock_thread());
    CHECK_OK(gort_sleep(3600 * SECOND));
}

// Its frame is described by expressions.
__attribute__((noipa)) static void wait_realigned(void) {
    _Alignas(128) volatile char aligned[1] = {0};
    volatile char sized[count + 1];
    sized[0] = aligned[0];
    CHECK_OK(gort_sleep(3600 * SECOND + sized[0]));
}

__attribute__((noipa, optimize("O0"))) static void middle(void (*function)(void)) {
    if (function == block_in_read)
        block_in_read();
    function();
}

static void outer(void *function) {
    middle(function);
    count++;
}

static void check_whole(const char *entry, const char *innermost) {
    const char *order[] = {formatted("    at %s (", innermost), "    at middle (", "    at outer (", " to run outer\n"};
    const char *rest = entry;
    for (size_t i = 0; i < LENGTH(order); i++)
        if (!(rest = strstr(rest, order[i])) || strstr(entry, "..."))
            FAIL("no whole backtrace from %s in:\n%s", innermost, entry);
}

// The first dumps may come before the goroutine has got there.
static void await_whole(const char *state, const char *innermost) {
    AWAIT(strstr(await_entry(state), formatted("    at %s (", innermost)) && !strstr(await_entry(state), "..."));
    const char *entry;
    AWAIT(strstr(entry = await_entry(state), "    at "));
    check_whole(entry, innermost);
}

TEST(running_and_preempted_goroutines_have_backtraces, "procs=1") {
    go_named(outer, compute, "first");
    await_whole("\"first\" is running", "compute");
    go_named(outer, compute, "second");
    await_whole(" is preempted", "compute");
}

TEST(blocked_goroutines_have_backtraces_and_stay_blocked, "procs=1,2") {
    go_named(outer, block_in_read, "reader");
    go_named(outer, block_in_poll, "poller");
    await_whole("\"reader\" is blocked in the kernel", "block_in_read");
    await_whole("\"poller\" is blocked in the kernel", "block_in_poll");
}

TEST(locked_and_realigned_goroutines_have_backtraces, "procs=1,2") {
    go_named(outer, wait_locked, "locked");
    go_named(outer, wait_realigned, "realigned");
    await_whole("\"locked\" waits in gort_sleep", "wait_locked");
    await_whole("\"realigned\" waits in gort_sleep", "wait_realigned");
}

static void start_inner(void *function) { go_named(outer, function, "inner"); }
__attribute__((noipa)) static void drive_loop(void) { CHECK_OK(gort_run_pinned(start_inner, compute)); }

TEST(a_loop_and_its_driver_have_backtraces, "procs=1") {
    go_named(outer, drive_loop, "driver");
    await_whole("\"inner\" is running", "compute");
    await_whole("\"driver\" is running", "drive_loop");
}

static void *drive_on_thread(UNUSED void *arg) {
    drive_loop();
    return NULL;
}

TEST(a_plain_threads_loop_has_backtraces, "procs=1") {
    pthread_t thread;
    CHECK_OK(pthread_create(&thread, NULL, drive_on_thread, NULL));
    await_whole("\"inner\" is running", "compute");
}

TEST(without_preemption_no_signal_is_sent, "procs=1 GORT_PREEMPT=0") {
    go_named(outer, compute, "first");
    await_entry("\"first\" is running\n    started at go_named (");
}

__attribute__((noipa)) static void wait_on_a_smashed_stack(void) {
    memset(__builtin_frame_address(0), 0x5a, 2 * sizeof(void *));
    CHECK_OK(gort_sleep(3600 * SECOND));
}

TEST(a_smashed_stack_gives_a_short_backtrace, "procs=1") {
    go_named(outer, wait_on_a_smashed_stack, "smashed");
    const char *entry = await_entry("\"smashed\" waits");
    CHECK_CONTAINS(entry, "    at wait_on_a_smashed_stack (");
    CHECK_CONTAINS(entry, "    ...\n    started at ");
}

static void yield_until_stopped(UNUSED void *arg) {
    while (!stop)
        gort_yield();
}

static void dump_own_loop(UNUSED void *arg) {
    go_named(yield_until_stopped, NULL, "old");
    gort_yield();
    go_named(do_nothing, NULL, "new");
    const char *text = dump();
    CHECK_CONTAINS(text, "gort: 3 goroutines\n");
    CHECK_CONTAINS(text, "\"old\" is runnable\n    at yield_until_stopped (");
    CHECK_CONTAINS(text, "\"new\" has not started\n    started at go_named (");
    CHECK_CONTAINS(text, " is running\n    at dump (");
    stop = true;
}

TEST(shows_a_loop_and_the_caller, "procs=1 GORT_STACK_SIZE=32K") {
    CHECK_OK(gort_run_pinned(dump_own_loop, NULL));
}

TEST(hides_its_own_frames_when_linked_statically, "procs=1") {
    shell("lib=$(dirname %s) && program=$(mktemp) && trap 'rm $program' EXIT && "
          "${CC:-cc} -g -I$lib/../include %s $lib/libgort.a -lm -o $program 2>&1 && "
          "$SUITE_EMULATOR $program shows_a_loop_and_the_caller 2>&1",
          library_path(), __FILE__);
}

TEST(crowd_reads_as_one_entry, "procs=2") {
    enum { CROWD = 20000 };
    chan = int_chan(0);
    for (int i = 0; i < CROWD; i++) {
        char name[32];
        snprintf(name, sizeof name, "client %d", i);
        go_named(consume, NULL, name);
    }
    AWAIT(count == CROWD);
    settle();
    const char *text = dump();
    CHECK_CONTAINS(text, "gort: 20000 goroutines\n");
    CHECK_CONTAINS(text, "; 19999 more alike: ");
    CHECK_THAT(strlen(text), <, 1000);
}

// Overwrites the frames that a careless reader would be walking.
__attribute__((noinline)) static int scribble(int depth) {
    volatile char junk[200];
    for (size_t i = 0; i < sizeof junk; i++)
        junk[i] = 0x5a;
    if (depth == 0)
        gort_yield();
    return depth ? scribble(depth - 1) + junk[0] : 0;
}

static void churn(void *depth) {
    scribble(AS_INT(depth));
    count++;
    if (!stop)
        go_named(churn, AS_ARG((AS_INT(depth) + 7) % 20), "a name that is soon freed");
}

TEST(is_safe_while_goroutines_come_and_go) {
    go_many(20, churn);
    for (int i = 0; i < 15; i++) {
        int before = count;
        const char *text = dump();
        // One that has a thread may be anywhere, in libc too.
        for (const char *at = text; (at = strstr(at, " is runnable")); at++)
            for (const char *line = strchr(at, '\n'); strncmp(line, "\n    started", 12); line = strchr(line + 1, '\n'))
                if (strncmp(line, "\n    at scribble (", 18) && strncmp(line, "\n    at churn (", 15))
                    FAIL("a stray frame in:\n%s", text);
        AWAIT(count > before);
    }
    stop = true;
}

static void hang(void) {
    CHECK_OK(gort_dump_on_signal(SIGQUIT));
    chan = int_chan(0);
    CHECK_OK(gort_go(consume, NULL));
    AWAIT(count == 1);
    settle();
    CHECK_SYS(kill(getpid(), SIGQUIT));
    AWAIT(lseek(STDERR_FILENO, 0, SEEK_CUR) > 0);
    // Having opted in hides no deadlock.
    CHECK_STATUS(gort_run(consume, NULL), GORT_EDEADLOCK);
}

TEST(signal_dumps_and_the_program_goes_on) {
    child ended = run_child(hang);
    CHECK_EXITED(ended, 0);
    CHECK(strstr(ended.errors, "gort: 1 goroutine\n") == ended.errors);
    CHECK_CONTAINS(ended.errors, "at take_job (");
}

TEST(bad_arguments_are_refused, "procs=1") {
    CHECK_CONTAINS(dump(), "gort: 0 goroutines\n");
    CHECK_STATUS(gort_dump(-1), -EBADF);
    CHECK_STATUS(gort_dump(999), -EBADF);
    const int signals[] = {0, -1, 65, SIGKILL, SIGSEGV, SIGURG};
    for (size_t i = 0; i < LENGTH(signals); i++)
        CHECK_STATUS(gort_dump_on_signal(signals[i]), GORT_EINVAL);
    CHECK_STATUS(gort_read_stats(NULL), GORT_EINVAL);
    CHECK_STATUS(gort_read_stats(&(gort_stats){0}), GORT_EINVAL);
    gort_stats older = {.size = offsetof(gort_stats, procs), .procs = 99};
    CHECK_OK(gort_read_stats(&older));
    CHECK_EQ(older.procs, 99);
}

static gort_stats stats(void) {
    gort_stats read = {.size = sizeof read};
    CHECK_OK(gort_read_stats(&read));
    return read;
}

static void consume_deep(UNUSED void *arg) {
    volatile char used[64 << 10];
    for (size_t i = 0; i < sizeof used; i += 512)
        used[i] = 1;
    take_job();
    count -= used[0];
}

TEST(statistics_count_goroutines_threads_and_stack_memory) {
    CHECK_EQ(stats().threads, 0);
    chan = int_chan(0);
    go_many(100, consume_deep);
    AWAIT(count == 100 && stats().busy_procs == 0);
    gort_stats now = stats();
    CHECK_EQ(now.goroutines, 100);
    CHECK_EQ(now.procs, gort_set_max_procs(0));
    CHECK_THAT(now.threads, >=, 3);
    CHECK_THAT(now.stack_reserved, >=, 100 * (256 << 10));
    CHECK_THAT(now.stack_resident, >=, 100 * (64 << 10));
    CHECK_THAT(now.stack_resident, <=, 100 * (80 << 10));
}

static void queue_ten(UNUSED void *arg) {
    go_many(10, do_nothing);
    CHECK_EQ(stats().local_queues, 10);
    CHECK_EQ(stats().longest_local_queue, 10);
}

TEST(statistics_count_a_loops_queue, "procs=1") { CHECK_OK(gort_run_pinned(queue_ten, NULL)); }

TEST(statistics_count_the_global_queue, "procs=1 GORT_PREEMPT=0 GORT_MAXTHREADS=1") {
    CHECK_OK(gort_go(spin_until_set, &stop));
    AWAIT(stats().busy_procs == 1 && stats().global_queue == 0);
    go_many(10, do_nothing);
    CHECK_EQ(stats().global_queue, 10);
    stop = true;
}

static void block_thread(UNUSED void *arg) { usleep(100000); }

TEST(statistics_count_hand_offs_and_preemptions, "procs=1") {
    CHECK(stats().hand_offs == 0 && stats().preemptions == 0);
    CHECK_OK(gort_go(block_thread, NULL));
    AWAIT(stats().hand_offs > 0);
    CHECK_OK(gort_go(spin_until_set, &stop));
    CHECK_OK(gort_go(spin_until_set, &stop));
    AWAIT(stats().preemptions > 2 && stats().preempted > 0);
    CHECK_EQ(stats().steals, 0);
    stop = true;
}

GO_TEST(statistics_count_steals, "procs=2 GORT_PREEMPT=0") {
    CHECK_OK(gort_go(count_up, &count));
    while (count == 0) {
    }
    CHECK_THAT(stats().steals, >, 0);
}

static void *make_and_free_channels(UNUSED void *arg) {
    gort_chan *chans[100];
    uint64_t before = stats().heap_used;
    for (size_t i = 0; i < LENGTH(chans); i++)
        chans[i] = int_chan(i);
    CHECK_THAT(stats().heap_used, >, before + 100 * 99 / 2 * sizeof(int));
    for (size_t i = 0; i < LENGTH(chans); i++)
        gort_chan_free(chans[i]);
    return NULL;
}

// A thread's cache of small blocks goes when it ends.
TEST(statistics_count_the_heap_in_use, "procs=1") {
    uint64_t before = stats().heap_used;
    pthread_t thread;
    CHECK_EQ(pthread_create(&thread, NULL, make_and_free_channels, NULL), 0);
    CHECK_EQ(pthread_join(thread, NULL), 0);
    CHECK_THAT(stats().heap_used, <, before + 4096);
}

static int dump_until_stopped(UNUSED void *arg) {
    while (!stop)
        dump();
    return GORT_OK;
}

static void dump_a_goroutine(void) {
    start(GOROUTINE, recv_int, int_chan(0));
    AWAIT(strstr(dump(), "at recv_int"));
    _exit(0);
}

// The loader's lock, and that of the debug information, stay held in a child that is forked under them.
TEST(a_child_that_is_forked_during_a_dump_can_dump, "procs=2") {
    chan = int_chan(0);
    for (int i = 0; i < 1000; i++)
        start(GOROUTINE, recv_int, chan);
    dump();
    task *dumper = start(THREAD, dump_until_stopped, NULL);
    for (int i = 0; i < 30; i++)
        CHECK_QUIET_SUCCESS(run_child(dump_a_goroutine));
    stop = true;
    CHECK_OK(finish(dumper));
}
