// dlopen and dlclose. This program names no gort symbol, so it is not linked against the library.
// flags: -Wl,--as-needed -ldl
#include "support/child.h"
#include "support/process.h"

#include <dlfcn.h>
#include <pthread.h>
#include <stdatomic.h>

#define SONAME "libgort.so.0"
#define CALL(function, ...) ((__typeof__(function) *)dlsym(library, #function))(__VA_ARGS__)

static void *library;
static atomic_int count;

static void load(void) {
    if (!(library = dlopen(SONAME, RTLD_NOW)))
        FAIL("%s", dlerror());
}

static void load_for_the_first_time(void) {
    CHECK(!dlopen(SONAME, RTLD_NOW | RTLD_NOLOAD));
    load();
}

static void nap_and_count(void *unused) {
    (void)unused;
    CHECK_EQ(CALL(gort_sleep, MS), GORT_OK);
    count++;
}

static void use_runtime(void) { CHECK_EQ(CALL(gort_run, nap_and_count, NULL), GORT_OK); }

static void tick_forever(void *sleep_function) {
    for (;; count++)
        ((__typeof__(gort_sleep) *)sleep_function)(MS);
}

TEST(dlclose_leaves_goroutines_running) {
    load_for_the_first_time();
    CHECK_EQ(CALL(gort_go, tick_forever, dlsym(library, "gort_sleep")), GORT_OK);
    CHECK_EQ(dlclose(library), 0);
    for (int before = count; count < before + 20;)
        usleep(1000);
    CHECK(dlopen(SONAME, RTLD_NOW | RTLD_NOLOAD));
    load();
    CHECK_EQ(CALL(gort_num_goroutines, ), 1);
    use_runtime();
}

static pthread_barrier_t loaded;

static void *use_once_loaded(void *unused) {
    pthread_barrier_wait(&loaded);
    use_runtime();
    return unused;
}

TEST(threads_older_than_the_load_may_use_it) {
    pthread_t threads[4];
    pthread_barrier_init(&loaded, NULL, LENGTH(threads) + 1);
    for (size_t i = 0; i < LENGTH(threads); i++)
        CHECK_EQ(pthread_create(&threads[i], NULL, use_once_loaded, NULL), 0);
    load_for_the_first_time();
    pthread_barrier_wait(&loaded);
    for (size_t i = 0; i < LENGTH(threads); i++)
        CHECK_EQ(pthread_join(threads[i], NULL), 0);
    CHECK_EQ(count, LENGTH(threads));
}

TEST(load_fork_use) {
    load_for_the_first_time();
    CHECK_QUIET_SUCCESS(run_child(use_runtime));
    use_runtime();
    CHECK_QUIET_SUCCESS(run_child(use_runtime));
}

static void install_hooks(void) { CHECK_EQ(CALL(gort_install_hooks, ), GORT_OK); }

// Handlers that were registered earlier run while gort's own hold other threads off the loader.
TEST(an_older_fork_handler_may_use_the_loader_through_gort) {
    CHECK_EQ(pthread_atfork(install_hooks, install_hooks, NULL), 0);
    load_for_the_first_time();
    install_hooks();
    time_t start = time(NULL);
    CHECK_QUIET_SUCCESS(run_child(use_runtime));
    CHECK_THAT(time(NULL) - start, <, 5);
}

static void linger(void) { usleep(20000); }

static void *fork_until_counted(void *unused) {
    while (!count)
        CHECK_QUIET_SUCCESS(run_child(linger));
    return unused;
}

TEST(forks_that_overlap_do_not_keep_gort_from_the_loader) {
    CHECK_EQ(pthread_atfork(linger, NULL, NULL), 0);
    load_for_the_first_time();
    pthread_t threads[8];
    for (size_t i = 0; i < LENGTH(threads); i++) {
        CHECK_EQ(pthread_create(&threads[i], NULL, fork_until_counted, NULL), 0);
        usleep(5000);
    }
    time_t start = time(NULL);
    install_hooks();
    CHECK_THAT(time(NULL) - start, <, 5);
    count++;
    for (size_t i = 0; i < LENGTH(threads); i++)
        CHECK_EQ(pthread_join(threads[i], NULL), 0);
}

typedef struct {
    struct sigaction actions[NSIG];
    sigset_t mask;
} signal_state;

static signal_state read_signal_state(void) {
    signal_state state = {0};
    for (int number = 1; number < NSIG; number++)
        sigaction(number, NULL, &state.actions[number]);
    CHECK_EQ(pthread_sigmask(SIG_BLOCK, NULL, &state.mask), 0);
    return state;
}

// One bit for each signal whose action, or whose place in this thread's mask, has changed.
static uint64_t changed_signals(const signal_state *before) {
    signal_state now = read_signal_state();
    uint64_t changed = 0;
    for (int number = 1; number < NSIG; number++)
        if (now.actions[number].sa_handler != before->actions[number].sa_handler ||
            now.actions[number].sa_flags != before->actions[number].sa_flags ||
            sigismember(&now.mask, number) != sigismember(&before->mask, number))
            changed |= UINT64_C(1) << (number - 1);
    return changed;
}

static void check_start_changes_only(uint64_t signals) {
    signal_state before = read_signal_state();
    int descriptors = count_descriptors();
    load_for_the_first_time();
    CHECK_EQ(changed_signals(&before), 0);
    CHECK_EQ(find_threads("(", NULL), 0);
    CHECK_EQ(count_descriptors(), descriptors);
    use_runtime();
    CHECK_EQ(changed_signals(&before), signals);
    // Once idle, the runtime has no file open in passing.
    usleep(100000);
    CHECK_THAT(count_descriptors(), <=, descriptors + 3);
}

TEST(only_documented_signals_change) {
    check_start_changes_only(1 << (SIGSEGV - 1) | 1 << (SIGURG - 1));
}

TEST(sigurg_is_left_alone_without_preemption, "procs=2 GORT_PREEMPT=0") {
    check_start_changes_only(1 << (SIGSEGV - 1));
}
