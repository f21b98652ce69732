#include "support.h"

#include <dirent.h>
#include <fcntl.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <malloc.h>
#include <pthread.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <time.h>

enum {
    // Seconds in which no scenario takes a step. Each is microseconds of CPU time, so this is not slowness.
    PATIENCE = 90,
    SECONDS_FOR_DUMP = 30,
    // Pools and caches fill in these. What is in use afterwards is the start that the end is compared with.
    WARM_UP_ROUNDS = 8,
    KIB = 1 << 10,
    MIB = 1 << 20,
};

typedef enum { NOTHING, DESCRIPTORS, THREADS, MEMORY, SHORTAGES } shortage;

static const char *language;
static int64_t began, duration;
static size_t interpreter_stack_size;
static dice trouble_dice;
static int rounds, first_procs, first_max_threads;
static shortage lacking;
static long shortages[SHORTAGES], proc_changes;
static struct rlimit usual_descriptors, usual_memory;

// The watchdog is two timers, as a thread would turn gort's deadlock detection off.
static timer_t dump_timer, abort_timer;
static _Atomic time_t wound_at;

static void start_watchdog(void) {
    SUCCEED(gort_dump_on_signal(SIGALRM));
    struct sigevent event = {.sigev_notify = SIGEV_SIGNAL, .sigev_signo = SIGALRM};
    CHECK_SYS(timer_create(CLOCK_MONOTONIC, &event, &dump_timer));
    event.sigev_signo = SIGABRT;
    CHECK_SYS(timer_create(CLOCK_MONOTONIC, &event, &abort_timer));
    wound_at = 0;
    referee_note_progress();
}

void referee_note_progress(void) {
    time_t now = time(NULL);
    if (wound_at == now)
        return;
    wound_at = now;
    CHECK_SYS(timer_settime(dump_timer, 0, &(struct itimerspec){.it_value = {PATIENCE, 0}}, NULL));
    CHECK_SYS(timer_settime(abort_timer, 0, &(struct itimerspec){.it_value = {PATIENCE + SECONDS_FOR_DUMP, 0}}, NULL));
}

static int64_t status_figure(int status_fd, const char *label) {
    char text[8192] = "";
    CHECK_SYS(pread(status_fd, text, sizeof text - 1, 0));
    CHECK(strstr(text, label));
    return atoll(strstr(text, label) + strlen(label));
}

static int status_fd;

static int64_t count_descriptors(void) {
    DIR *folder = opendir("/proc/self/fd");
    CHECK(folder);
    int64_t count = 0;
    for (struct dirent *entry; (entry = readdir(folder));)
        count += entry->d_name[0] != '.';
    closedir(folder);
    return count;
}

static int64_t count_threads(void) { return status_figure(status_fd, "Threads:"); }

static int64_t count_goroutines(void) { return gort_num_goroutines(); }

static void await_at_most(int64_t most, int64_t (*count)(void), const char *what) {
    for (int naps = 0; count() > most; naps++) {
        if (naps == PATIENCE * 50) {
            gort_dump(STDERR_FILENO);
            FAIL("after round %d there are %ld %s, not %ld", rounds, count(), what, most);
        }
        usleep(10000);
    }
    referee_note_progress();
}

static int64_t first_descriptors, first_threads;

// The main thread's stack cannot grow while address space is short.
__attribute__((noinline)) static void grow_stack(void) {
    volatile char room[MIB];
    for (size_t i = 0; i < sizeof room; i += KIB)
        room[i] = 0;
}

void referee_begin(const char *name, int seconds, uint64_t seed, size_t stack_size) {
    CHECK((language = strdup(name)));
    duration = seconds * SECOND;
    trouble_dice = (dice){~seed};
    interpreter_stack_size = stack_size;
    dprintf(STDOUT_FILENO, "%s: seed %lu, %d s\n", language, seed, seconds);
    CHECK_SYS(getrlimit(RLIMIT_NOFILE, &usual_descriptors));
    CHECK_SYS(getrlimit(RLIMIT_AS, &usual_memory));
    CHECK_SYS(status_fd = open("/proc/self/status", O_RDONLY | O_CLOEXEC));
    grow_stack();
    start_watchdog();
    first_procs = gort_set_max_procs(0);
    first_max_threads = gort_set_max_threads(0);
    first_descriptors = count_descriptors();
    first_threads = count_threads();
    began = gort_now();
}

typedef struct {
    const char *name;
    // Pools keep the size of their busiest moment, which a long run may yet exceed.
    int64_t allowance;
    int64_t start;
} gauge;

// With the sanitizer, dumps keep debug information in gort's heap, and freed memory is held back.
static gauge gauges[] = {
    {"gort's heap", IS_SANITIZED ? 256 * MIB : 2 * MIB, 0},
    {"malloc's heap", 1 * MIB, 0},
    {"the interpreter's heap", 256 * KIB, 0},
    {"resident memory besides stacks", IS_SANITIZED ? 2048L * MIB : 32 * MIB, 0},
};

static gort_stats read_stats(void) {
    gort_stats stats = {.size = sizeof stats};
    CHECK_OK(gort_read_stats(&stats));
    return stats;
}

static int64_t count_stack_bytes(void) { return read_stats().stack_resident; }

static void check_memory_and_threads(int64_t interpreter_bytes, bool is_start) {
    CHECK(gort_set_max_procs(first_procs) > 0);
    // The runtime starts with one worker, and keeps two more than it has Ps.
    await_at_most(first_threads + first_procs + 1, count_threads, "threads");
    // It keeps 16 MiB of stacks for each size, and a soak uses two.
    await_at_most(32 * MIB, count_stack_bytes, "bytes of stacks");
    malloc_trim(0);
    struct mallinfo2 heap = mallinfo2();
    int64_t used[LENGTH(gauges)] = {read_stats().heap_used, heap.uordblks + heap.hblkhd, interpreter_bytes,
                                    status_figure(status_fd, "RssAnon:") * KIB - count_stack_bytes()};
    for (size_t i = 0; i < LENGTH(gauges); i++) {
        if (is_start) {
            gauges[i].start = used[i];
        } else if (used[i] != 0) {
            dprintf(STDOUT_FILENO, "%s: %s went from %ld to %ld KiB\n", language, gauges[i].name,
                    gauges[i].start / KIB, used[i] / KIB);
            if (used[i] > gauges[i].start + gauges[i].allowance)
                FAIL("%s has grown by more than %ld KiB", gauges[i].name, gauges[i].allowance / KIB);
        }
    }
}

int referee_wants_round(int64_t interpreter_bytes) {
    await_at_most(0, count_goroutines, "goroutines");
    await_at_most(first_descriptors, count_descriptors, "descriptors");
    if (rounds == WARM_UP_ROUNDS)
        check_memory_and_threads(interpreter_bytes, true);
    if (rounds < WARM_UP_ROUNDS + SHORTAGES || gort_now() - began < duration) {
        lacking = rounds++ % SHORTAGES;
        // The sanitizer ends the process when it cannot map memory.
        lacking = IS_SANITIZED && lacking == MEMORY ? NOTHING : lacking;
        return 1;
    }
    check_memory_and_threads(interpreter_bytes, false);
    gort_stats stats = read_stats();
    dprintf(STDOUT_FILENO,
            "%s: %d rounds; %ld changes of the Ps; %ld shortages of descriptors, %ld of threads, %ld of memory; "
            "%lu steals, %lu hand-offs, %lu preemptions; %lu MiB reserved for stacks; "
            "back at %ld threads and %ld descriptors\n",
            language, rounds, proc_changes, shortages[DESCRIPTORS], shortages[THREADS], shortages[MEMORY], stats.steals,
            stats.hand_offs, stats.preemptions, stats.stack_reserved / MIB, count_threads(), count_descriptors());
    return 0;
}

int referee_allows_shortage(void) { return lacking != NOTHING; }

static void set_limit(int resource, struct rlimit usual, rlim_t value) {
    CHECK_SYS(setrlimit(resource, &(struct rlimit){value < usual.rlim_cur ? value : usual.rlim_cur, usual.rlim_max}));
}

static void lift_limits(void) {
    CHECK_SYS(setrlimit(RLIMIT_NOFILE, &usual_descriptors));
    CHECK_SYS(setrlimit(RLIMIT_AS, &usual_memory));
    CHECK(gort_set_max_threads(first_max_threads) > 0);
}

static void nap(void) { usleep(1000 + roll(&trouble_dice, 15000)); }

static atomic_long stacks_let_go;

static void hold_stack(void *groups) {
    gort_wg **released_and_gone = groups;
    CHECK_OK(gort_wg_wait(released_and_gone[0], GORT_FOREVER));
    stacks_let_go++;
    CHECK_OK(gort_wg_done(released_and_gone[1]));
}

// Stops the address space from growing, and takes what gort has spare. An interpreter keeps less room than one
// stack needs, as it does not outlive the failure of its own allocations.
static void starve_of_memory(void) {
    static gort_chan *ballast[4096];
    gort_wg *groups[] = {MAKE(gort_wg_new()), MAKE(gort_wg_new())};
    CHECK_OK(gort_wg_add(groups[0], 1));
    if (interpreter_stack_size)
        CHECK(gort_set_max_threads(1) > 0);
    // C gets no room at all. Whatever a thread freed would become goroutine records, which are kept for good.
    int64_t interpreters_limit = status_figure(status_fd, "VmSize:") * KIB + interpreter_stack_size * 7 / 8;
    set_limit(RLIMIT_AS, usual_memory, interpreter_stack_size ? interpreters_limit : MIB);
    gort_go_options options = {.size = sizeof options, .stack_size = interpreter_stack_size};
    do
        CHECK_OK(gort_wg_add(groups[1], 1));
    while (gort_go_with(hold_stack, groups, &options) == GORT_OK);
    CHECK_OK(gort_wg_done(groups[1]));
    size_t count = 0;
    for (size_t size = interpreter_stack_size ? 0 : MIB; size != 0; size /= 8)
        while (count < LENGTH(ballast) && (ballast[count] = gort_chan_new(size, 1)))
            count++;
    nap();
    while (count > 0)
        gort_chan_free(ballast[--count]);
    // Were the limit lifted while these hold every record, the pool would grow at each shortage. They may need a
    // new thread to end, though.
    CHECK_OK(gort_wg_done(groups[0]));
    for (long seen = -1; seen != stacks_let_go;) {
        seen = stacks_let_go;
        if (gort_wg_wait(groups[1], 500 * MS) == GORT_OK)
            break;
    }
    lift_limits();
    CHECK_OK(gort_wg_wait(groups[1], GORT_FOREVER));
    gort_wg_free(groups[0]);
    gort_wg_free(groups[1]);
}

static atomic_bool is_troubling;
static pthread_t troublemaker;

static void change_procs(void) {
    proc_changes += gort_set_max_procs(1 + roll(&trouble_dice, one_in(&trouble_dice, 2) ? 3 : 16)) > 0;
}

// It stops when the soak stalls, as the dump needs memory and a thread.
static void *make_trouble(void *unused) {
    while (is_troubling && time(NULL) - wound_at < PATIENCE / 3) {
        change_procs();
        nap();
        shortages[lacking]++;
        if (lacking == MEMORY) {
            starve_of_memory();
        } else if (lacking != NOTHING) {
            if (lacking == DESCRIPTORS)
                set_limit(RLIMIT_NOFILE, usual_descriptors, first_descriptors + roll(&trouble_dice, 24));
            else
                CHECK(gort_set_max_threads(1 + roll(&trouble_dice, 4)) > 0);
            nap();
            lift_limits();
        }
        nap();
    }
    return unused;
}

// Some rounds are left in peace, as a change of the Ps would make up for a wake-up that the scheduler has lost.
void referee_start_trouble(void) {
    if ((is_troubling = lacking != NOTHING || one_in(&trouble_dice, 4)))
        CHECK_EQ(pthread_create(&troublemaker, NULL, make_trouble, NULL), 0);
    else
        change_procs();
}

void referee_stop_trouble(void) {
    if (atomic_exchange(&is_troubling, false))
        CHECK_EQ(pthread_join(troublemaker, NULL), 0);
}

void referee_begin_child(void) {
    lift_limits();
    lacking = NOTHING;
    start_watchdog();
}

// The superuser is not bound by RLIMIT_NPROC.
void referee_refuse_threads(void) {
    struct sock_filter rules[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_clone, 1, 0),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_clone3, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EAGAIN),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    };
    CHECK_SYS(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0));
    struct sock_fprog program = {LENGTH(rules), rules};
    CHECK_EQ(syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, SECCOMP_FILTER_FLAG_TSYNC, &program), 0);
}

int referee_sum(void *chan) {
    int sum = 0, status;
    for (int64_t value; (status = gort_chan_recv(chan, &value, GORT_FOREVER)) == GORT_OK;)
        sum += value;
    return status == GORT_ECLOSED ? sum : status;
}
