// Runs code in a forked child, and shows how it ended and what it wrote to stderr.
#pragma once

#include "../harness.h"
#include "process.h"

#include <signal.h>
#include <sys/mman.h>
#include <sys/wait.h>

typedef struct {
    pid_t pid;
    int errors_fd;
    int status;
    char errors[8000];
} child;

// qemu-user's child can inherit a lock of the emulator's from a thread that is at work. Some cases
// keep one so on purpose, which is why this gives up.
static inline void let_emulated_threads_rest(void) {
    if (!getenv("SUITE_EMULATOR"))
        return;
    for (int looks = 0, quiet_looks = 0; looks < 200 && quiet_looks < 5; looks++) {
        usleep(5000);
        quiet_looks = find_threads(") R ", NULL) ? 0 : quiet_looks + 1;
    }
}

static inline child start_child(void (*body)(void)) {
    child started;
    memset(&started, 0, sizeof started);
    CHECK_SYS(started.errors_fd = memfd_create("stderr", MFD_CLOEXEC));
    let_emulated_threads_rest();
    CHECK_SYS(started.pid = fork());
    if (started.pid == 0) {
        CHECK_SYS(dup2(started.errors_fd, STDERR_FILENO));
        body();
        exit(0);
    }
    return started;
}

static inline child wait_for_child(child started) {
    CHECK_SYS(waitpid(started.pid, &started.status, 0));
    CHECK_SYS(pread(started.errors_fd, started.errors, sizeof started.errors - 1, 0));
    close(started.errors_fd);
    return started;
}

static inline child run_child(void (*body)(void)) { return wait_for_child(start_child(body)); }

#define CHECK_ENDING(ended, is_right, expected)                                                    \
    do {                                                                                           \
        const child ended_ = (ended);                                                              \
        if (!(is_right))                                                                           \
            FAIL("expected %s; the child's wait status is %#x, and it wrote:\n%s", expected,       \
                 ended_.status, ended_.errors);                                                    \
    } while (0)

#define CHECK_EXITED(ended, code)                                                                  \
    CHECK_ENDING(ended, WIFEXITED(ended_.status) && WEXITSTATUS(ended_.status) == (code),          \
                 "exit status " #code)

#define CHECK_KILLED(ended, signal)                                                                \
    CHECK_ENDING(ended, WIFSIGNALED(ended_.status) && WTERMSIG(ended_.status) == (signal), #signal)

#define CHECK_QUIET_SUCCESS(ended)                                                                 \
    CHECK_ENDING(ended, ended_.status == 0 && !ended_.errors[0], "success and no message")
