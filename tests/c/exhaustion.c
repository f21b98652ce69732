// Running out of something fails the call that needs it, and harms nothing that runs.
#include "support/crowd.h"
#include "support/http.h"

#include <netinet/in.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/socket.h>

enum { TOO_MANY = 4000000 };

static void leave_address_space(int64_t bytes) {
    set_soft_limit(RLIMIT_AS, memory_figure("VmSize:") + bytes);
}

ANY_TEST(go_fails_when_address_space_runs_out) {
    crowd parked = {0};
    park_crowd(&parked, 100);
    leave_address_space(64 << 20);
    CHECK_STATUS(grow_crowd(&parked, TOO_MANY), -ENOMEM);
    release_crowd(&parked);
    set_soft_limit(RLIMIT_AS, RLIM_INFINITY);
    CHECK_OK(gort_run(do_nothing, NULL));
}

// A start that is short of memory waits for queued goroutines, which here only its own thread could run.
GO_TEST(go_does_not_wait_on_the_only_thread, "procs=1 GORT_MAXTHREADS=1") {
    crowd parked = {0};
    leave_address_space(8 << 20);
    CHECK_STATUS(grow_crowd(&parked, TOO_MANY), -ENOMEM);
    gort_stats stats = {.size = sizeof stats};
    CHECK_OK(gort_read_stats(&stats));
    CHECK_THAT(stats.hand_offs, <, 20);
    release_crowd(&parked);
}

// Accepting it would leave a goroutine that can never run.
ANY_TEST(huge_stack_that_cannot_be_had_is_refused) {
    CHECK_OK(gort_run(do_nothing, NULL));
    leave_address_space(256 << 20);
    gort_go_options options = {.size = sizeof options, .stack_size = 1 << 30};
    CHECK_STATUS(gort_go_with(do_nothing, NULL, &options), -ENOMEM);
}

ANY_TEST(new_gives_null_when_memory_runs_out) {
    static gort_chan *chans[TOO_MANY];
    crowd parked = {0};
    park_crowd(&parked, 100);
    leave_address_space(8 << 20);
    CHECK(!gort_chan_new(1 << 20, 1 << 12));
    int made = 0, groups = 0, mutexes = 0;
    while (made < TOO_MANY && (chans[made] = gort_chan_new(8, 16)))
        made++;
    while (groups < TOO_MANY && gort_wg_new())
        groups++;
    while (mutexes < TOO_MANY && gort_mutex_new())
        mutexes++;
    CHECK(made < TOO_MANY && groups < TOO_MANY && mutexes < TOO_MANY);
    // Sleeping, waking and ending need no memory.
    CHECK_OK(gort_sleep(MS));
    release_crowd(&parked);
    for (int i = 0; i < made; i++)
        gort_chan_free(chans[i]);
    CHECK(gort_chan_new(8, 16));
}

static void write_without_memory(UNUSED void *arg) {
    static char bytes[1 << 22];
    int ends[2], queued;
    CHECK_SYS(socketpair(AF_UNIX, SOCK_STREAM, 0, ends));
    leave_address_space(0);
    while (gort_mutex_new()) {
    }
    ssize_t written = write(ends[0], bytes, sizeof bytes);
    CHECK_SYS(ioctl(ends[1], FIONREAD, &queued));
    CHECK_EQ(written, queued);
    CHECK_EQ(write(ends[0], bytes, sizeof bytes), -1);
    CHECK_EQ(errno, ENOMEM);
    set_soft_limit(RLIMIT_AS, RLIM_INFINITY);
}

TEST(hooked_write_that_cannot_wait_says_how_much_it_wrote, "procs=1") {
    CHECK_OK(gort_install_hooks());
    CHECK_OK(gort_run_pinned(write_without_memory, NULL));
}

ANY_TEST(lack_of_memory_neither_drops_a_connection_nor_makes_one) {
    static gort_socket *spare[TOO_MANY];
    gort_socket *listener = listen_on_loopback(), *client = dial_listener(listener), *socket;
    int port = gort_socket_port(listener), made = 0;
    write_byte(client, 5);
    leave_address_space(0);
    while (gort_mutex_new()) {
    }
    // Each thread keeps some blocks of each size.
    while (made < TOO_MANY && gort_listen("udp", "127.0.0.1:0", &spare[made]) == GORT_OK)
        made++;
    CHECK_STATUS(gort_accept(listener, 0, &socket), -ENOMEM);
    CHECK_STATUS(dial_port("127.0.0.1", port, SECOND, &socket), -ENOMEM);
    set_soft_limit(RLIMIT_AS, RLIM_INFINITY);
    CHECK_OK(gort_accept(listener, 10 * SECOND, &socket));
    CHECK_EQ(read_byte(socket), 5);
    CHECK_STATUS(gort_accept(listener, 20 * MS, &socket), GORT_ETIMEOUT);
}

GO_TEST(http_client_waits_until_a_goroutine_can_start, "procs=1") {
    const site *web = OPEN_SITE();
    CHECK_TEXT(ask(web, GET("/hello")), HELLO);
    struct sockaddr_in address = {AF_INET, htons((uint16_t)web->port), {htonl(INADDR_LOOPBACK)}, {0}};
    int client = socket(AF_INET, SOCK_STREAM, 0);
    crowd parked = {0};
    leave_address_space(8 << 20);
    CHECK_STATUS(grow_crowd(&parked, TOO_MANY), -ENOMEM);
    CHECK_SYS(connect(client, (struct sockaddr *)&address, sizeof address));
    CHECK_OK(gort_sleep(50 * MS));
    set_soft_limit(RLIMIT_AS, RLIM_INFINITY);
    gort_socket *conn;
    CHECK_OK(gort_socket_adopt(client, &conn));
    say(conn, GET("/hello"));
    CHECK_TEXT(hear_until(conn, "hello"), HELLO);
    gort_socket_free(conn);
    release_crowd(&parked);
    CHECK_OK(gort_http_shutdown(web->server, GORT_FOREVER));
}

static void churn_heap(UNUSED void *arg) {
    for (;;)
        gort_chan_free(gort_chan_new(8, 256));
}

// A child that was forked while the heap was in use starts an empty one.
TEST(fork_without_address_space_gives_a_live_child, "procs=2") {
    CHECK_OK(gort_go(churn_heap, NULL));
    CHECK_OK(gort_sleep(10 * MS));
    leave_address_space(0);
    for (int i = 0, status; i < 200; i++) {
        pid_t child = fork();
        if (child == 0)
            _exit(0);
        CHECK_EQ(waitpid(child, &status, 0), child);
        CHECK_EQ(status, 0);
    }
}

ANY_TEST(go_fails_when_the_host_has_used_every_mapping) {
    crowd parked = {0};
    park_crowd(&parked, 100);
    size_t page = getpagesize(), size = (max_map_count() + 2) * page;
    char *region = mmap(NULL, size, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    CHECK(region != MAP_FAILED);
    for (size_t at = 0; at < size && mprotect(region + at, page, PROT_READ) == 0;)
        at += 2 * page;
    while (mmap(NULL, page, PROT_READ, MAP_SHARED | MAP_ANONYMOUS, -1, 0) != MAP_FAILED) {
    }
    int status = grow_crowd(&parked, TOO_MANY);
    CHECK_STATUS(status, status == GORT_ESTACKS ? GORT_ESTACKS : -ENOMEM);
    release_crowd(&parked);
    CHECK_SYS(munmap(region, size));
    CHECK_OK(gort_run(do_nothing, NULL));
}

ANY_TEST(socket_calls_fail_when_descriptors_run_out) {
    gort_socket *listener = listen_on_loopback(), *socket;
    connection pair = connect_pair();
    task *reader = start_parked(GOROUTINE, read_byte, pair.server);
    dial_listener(listener);
    int highest = use_up_descriptors(64);
    CHECK_STATUS(gort_listen("tcp", "127.0.0.1:0", &socket), -EMFILE);
    CHECK_STATUS(dial_port("127.0.0.1", gort_socket_port(listener), SECOND, &socket), -EMFILE);
    CHECK_STATUS(gort_accept(listener, 10 * SECOND, &socket), -EMFILE);
    write_byte(pair.client, 4);
    CHECK_EQ(finish(reader), 4);
    close(highest);
    close(highest - 1);
    CHECK_OK(gort_accept(listener, 10 * SECOND, &socket));
}

TEST(runtime_that_could_not_start_starts_later) {
    int highest = use_up_descriptors(64);
    CHECK_STATUS(gort_go(do_nothing, NULL), -EMFILE);
    for (int i = 0; i < 16; i++)
        close(highest - i);
    CHECK_OK(gort_run(do_nothing, NULL));
}

static void sleep_in_libc(UNUSED void *arg) { CHECK_SYS(usleep(200000)); }

TEST(hand_off_needs_no_descriptor, "procs=1") {
    CHECK_OK(gort_run(do_nothing, NULL));
    use_up_descriptors(64);
    int64_t began = now_ns();
    run_many(50, sleep_in_libc);
    CHECK_THAT(now_ns() - began, <, 5 * SECOND);
}

ANY_TEST(socket_with_the_highest_number_works) {
    gort_socket *listener = listen_on_loopback(), *server;
    int highest = use_up_descriptors(1 << 16);
    close(highest);
    gort_socket *client = dial_listener(listener);
    CHECK_EQ(gort_socket_fd(client), highest);
    for (int i = 1; i < 16; i++)
        close(highest - i);
    CHECK_OK(gort_accept(listener, GORT_FOREVER, &server));
    task *reader = start_parked(GOROUTINE, read_byte, client);
    write_byte(server, 8);
    CHECK_EQ(finish(reader), 8);
}
