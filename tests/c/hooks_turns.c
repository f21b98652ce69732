// On a loop, a goroutine that takes a thing again at once does not keep it from the others.
#include "harness.h"
#include "support/hooked.h"

#include <sys/file.h>

#define RIVALS 4
#define TURNS 3
#define BULK (1 << 20)

static int turns[RIVALS];
static void (*take_turn)(int rival);

static bool all_had_turns(void) {
    for (int i = 0; i < RIVALS; i++)
        if (turns[i] < TURNS)
            return false;
    return true;
}

static void take_turns(void *index) {
    while (!all_had_turns()) {
        take_turn(AS_INT(index));
        CHECK_THAT(++turns[AS_INT(index)], <, 50 * TURNS);
    }
}

static void compete(void (*turn)(int rival)) {
    take_turn = turn;
    run_many(RIVALS, take_turns);
    CHECK(all_had_turns());
}

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static useconds_t hold = 1000;

static void hold_mutex(UNUSED int rival) {
    CHECK_EQ(pthread_mutex_lock(&mutex), 0);
    CHECK_EQ(usleep(hold), 0);
    CHECK_EQ(pthread_mutex_unlock(&mutex), 0);
}

HOOKED_TEST(all_get_a_mutex) { compete(hold_mutex); }

HOOKED_TEST(all_get_a_mutex_whose_line_outlasts_their_retries) {
    hold = 50000;
    compete(hold_mutex);
}

static int files[RIVALS];

static void open_files(void) {
    char path[] = "/tmp/gort-turns-XXXXXX";
    CHECK_SYS(close(mkstemp(path)));
    for (int i = 0; i < RIVALS; i++)
        CHECK_SYS(files[i] = open(path, O_RDWR));
    CHECK_SYS(unlink(path));
}

static void hold_file(int rival) {
    CHECK_SYS(flock(files[rival], LOCK_EX));
    CHECK_EQ(usleep(hold), 0);
    CHECK_SYS(flock(files[rival], LOCK_UN));
}

HOOKED_TEST(all_get_a_file_lock) {
    open_files();
    compete(hold_file);
}

static int lock_file(void *rival) { return OUTCOME(flock(files[AS_INT(rival)], LOCK_EX)); }

HOOKED_TEST(a_holder_changes_its_file_lock_while_another_waits) {
    open_files();
    CHECK_SYS(flock(files[0], LOCK_SH));
    task *waiter = start_parked(GOROUTINE, lock_file, AS_ARG(1));
    CHECK_SYS(flock(files[0], LOCK_EX));
    CHECK_SYS(flock(files[0], LOCK_UN));
    CHECK_EQ(finish(waiter), 0);
}

static int ends[2];
static bool is_over;
static int64_t bytes_read;

static void write_bulk(int rival) {
    static char bulks[RIVALS][BULK];
    CHECK_EQ(write(ends[1], memset(bulks[rival], rival, BULK), BULK), BULK);
}

static int read_whole_bulks(UNUSED void *arg) {
    static char bulk[BULK];
    size_t filled = 0;
    for (ssize_t count; (count = read(ends[0], bulk + filled, BULK - filled)) > 0;) {
        bytes_read += count;
        if ((filled = (filled + count) % BULK) == 0)
            CHECK_EQ(memcmp(bulk, bulk + 1, BULK - 1), 0);
    }
    return (int)filled;
}

static void compete_to_write(void) {
    task *reader = start(GOROUTINE, read_whole_bulks, NULL);
    compete(write_bulk);
    CHECK_SYS(close(ends[1]));
    CHECK_EQ(finish(reader), 0);
}

HOOKED_TEST(all_write_to_a_pipe) {
    CHECK_SYS(pipe(ends));
    compete_to_write();
}

HOOKED_TEST(all_write_to_a_socket) {
    CHECK_SYS(socketpair(AF_UNIX, SOCK_STREAM, 0, ends));
    compete_to_write();
}

static void write_bulk_between_polls(void *rival) {
    static char bulks[RIVALS][BULK];
    char *bulk = memset(bulks[AS_INT(rival)], AS_INT(rival), BULK);
    // Each begins just as the reader has made room for the rest of an earlier one's message.
    while (bytes_read < AS_INT(rival) * BULK / 2)
        gort_yield();
    for (ssize_t done = 0, count; done < BULK;) {
        if ((count = send(ends[1], bulk + done, BULK - done, MSG_DONTWAIT)) > 0)
            done += count;
        else
            CHECK_EQ(poll(&(struct pollfd){ends[1], POLLOUT, 0}, 1, -1), 1);
    }
}

static void write_bulk_as_messages(void *rival) {
    enum { MESSAGES = 8 };
    static char parts[RIVALS][BULK / MESSAGES];
    memset(parts[AS_INT(rival)], AS_INT(rival), sizeof *parts);
    struct iovec vector = {parts[AS_INT(rival)], sizeof *parts};
    static struct mmsghdr messages[RIVALS][MESSAGES];
    for (int i = 0; i < MESSAGES; i++)
        messages[AS_INT(rival)][i].msg_hdr = (struct msghdr){.msg_iov = &vector, .msg_iovlen = 1};
    CHECK_EQ(sendmmsg(ends[1], messages[AS_INT(rival)], MESSAGES, 0), MESSAGES);
    for (int i = 0; i < MESSAGES; i++)
        CHECK_EQ(messages[AS_INT(rival)][i].msg_len, sizeof *parts);
}

static void check_bulks_stay_whole(gort_fn write_one_bulk) {
    CHECK_SYS(socketpair(AF_UNIX, SOCK_STREAM, 0, ends));
    task *reader = start(GOROUTINE, read_whole_bulks, NULL);
    run_many(RIVALS, write_one_bulk);
    CHECK_SYS(close(ends[1]));
    CHECK_EQ(finish(reader), 0);
    CHECK_SYS(close(ends[0]));
}

HOOKED_TEST(nobody_cuts_into_a_writer_that_polls) {
    check_bulks_stay_whole(write_bulk_between_polls);
}

HOOKED_TEST(nobody_cuts_into_a_batch) { check_bulks_stay_whole(write_bulk_as_messages); }

static void write_bulk_at_once(void *rival) { write_bulk(AS_INT(rival)); }

static int write_in_simulation(UNUSED void *arg) {
    check_bulks_stay_whole(write_bulk_at_once);
    return GORT_OK;
}

TEST(writers_take_turns_in_every_order, "procs=2") {
    CHECK_OK(gort_install_hooks());
    CHECK_OK(gort_explore(write_in_simulation, NULL, 100, NULL));
}

static int try_to_write_bulk(UNUSED void *arg) {
    static char bulk[BULK];
    return OUTCOME(write(ends[1], bulk, BULK));
}

HOOKED_TEST(a_close_or_a_cancellation_reaches_writers_that_wait_in_line) {
    CHECK_SYS(pipe(ends));
    task *writers[RIVALS];
    for (int i = 0; i < RIVALS; i++)
        writers[i] = start_parked(GOROUTINE, try_to_write_bulk, NULL);
    CANCELLED_DURING(CHECK_EQ(try_to_write_bulk(NULL), -ECANCELED));
    CHECK_SYS(close(ends[1]));
    for (int i = 0; i < RIVALS; i++)
        CHECK_EQ(finish(writers[i]), -EBADF);
}

static void (*supply_one)(void);

static int supply_slowly(UNUSED void *arg) {
    for (; !is_over; usleep(1000))
        supply_one();
    return 0;
}

static void compete_for(void (*supply)(void), void (*turn)(int rival)) {
    supply_one = supply;
    task *supplier = start(GOROUTINE, supply_slowly, NULL);
    compete(turn);
    is_over = true;
    CHECK_EQ(finish(supplier), 0);
}

static void write_one_byte(void) { CHECK_EQ(write(ends[1], "x", 1), 1); }
static void read_one_byte(UNUSED int rival) { CHECK_EQ(read(ends[0], &(char){0}, 1), 1); }

HOOKED_TEST(all_read_from_a_pipe) {
    CHECK_SYS(pipe(ends));
    compete_for(write_one_byte, read_one_byte);
}

HOOKED_TEST(all_read_datagrams) {
    CHECK_SYS(socketpair(AF_UNIX, SOCK_DGRAM, 0, ends));
    compete_for(write_one_byte, read_one_byte);
}

static struct sockaddr_in listening_at = {.sin_family = AF_INET};

static void connect_once(void) {
    int client = socket(AF_INET, SOCK_STREAM, 0);
    CHECK_SYS(connect(client, (struct sockaddr *)&listening_at, sizeof listening_at));
    CHECK_SYS(close(client));
}

static void accept_once(UNUSED int rival) { CHECK_SYS(close(accept(ends[0], NULL, NULL))); }

HOOKED_TEST(all_accept) {
    listening_at.sin_addr.s_addr = htonl(INADDR_LOOPBACK);
    CHECK_SYS(ends[0] = socket(AF_INET, SOCK_STREAM, 0));
    CHECK_SYS(bind(ends[0], (struct sockaddr *)&listening_at, sizeof listening_at));
    CHECK_SYS(listen(ends[0], 16));
    socklen_t size = sizeof listening_at;
    CHECK_SYS(getsockname(ends[0], (struct sockaddr *)&listening_at, &size));
    compete_for(connect_once, accept_once);
}
