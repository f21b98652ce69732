// Hooked sendmmsg, recvmmsg and sendfile that end halfway say what they did, as the kernel's do.
#include "harness.h"
#include "support/hooked.h"

#include <sys/mman.h>
#include <sys/sendfile.h>

#define BULK (4 << 20)
#define MOST_MESSAGES 1024

static int ends[2];
static char bulk[BULK];
static struct iovec part;
static struct mmsghdr messages[MOST_MESSAGES + 100];

static void prepare(int type, size_t message_size) {
    CHECK_SYS(socketpair(AF_UNIX, type, 0, ends));
    part = (struct iovec){bulk, message_size};
    for (size_t i = 0; i < LENGTH(messages); i++)
        messages[i].msg_hdr = (struct msghdr){.msg_iov = &part, .msg_iovlen = 1};
}

static int send_messages(void *count) {
    return OUTCOME(sendmmsg(ends[1], messages, AS_INT(count), 0));
}

HOOKED_TEST(a_half_sent_message_counts_when_the_peer_leaves) {
    prepare(SOCK_STREAM, BULK);
    task *sender = start_parked(GOROUTINE, send_messages, AS_ARG(2));
    CHECK_SYS(close(ends[0]));
    CHECK_EQ(finish(sender), 1);
    CHECK_THAT(messages[0].msg_len, >, 0);
    CHECK_THAT(messages[0].msg_len, <, BULK);
}

static int drain_with_pauses(void *pause) {
    static char sink[BULK];
    int count = 0;
    for (; usleep(AS_INT(pause)) == 0 && recv(ends[0], sink, BULK, 0) > 0;)
        count++;
    return count;
}

static void check_all_arrive(int offered, int expected, int pause) {
    task *reader = start(GOROUTINE, drain_with_pauses, AS_ARG(pause));
    CHECK_EQ(send_messages(AS_ARG(offered)), expected);
    CHECK_SYS(close(ends[1]));
    CHECK_EQ(finish(reader), expected);
}

HOOKED_TEST(each_message_has_the_whole_timeout) {
    prepare(SOCK_SEQPACKET, 4096);
    CHECK_SYS(setsockopt(ends[1], SOL_SOCKET, SO_SNDBUF, &(int){4096}, sizeof(int)));
    struct timeval timeout = {.tv_sec = 1};
    CHECK_SYS(setsockopt(ends[1], SOL_SOCKET, SO_SNDTIMEO, &timeout, sizeof timeout));
    check_all_arrive(80, 80, 20000);
}

HOOKED_TEST(a_batch_ends_at_the_kernels_limit) {
    prepare(SOCK_SEQPACKET, 1);
    check_all_arrive(LENGTH(messages), MOST_MESSAGES, 0);
}

HOOKED_TEST(a_cancelled_batch_keeps_the_datagrams_that_it_has_received) {
    prepare(SOCK_DGRAM, 1);
    CHECK_EQ(send(ends[1], "x", 1, 0), 1);
    CANCELLED_DURING(CHECK_EQ(recvmmsg(ends[0], messages, 2, 0, NULL), 1);
                     CHECK_ERRNO(recvmmsg(ends[0], messages, 2, 0, NULL), ECANCELED));
    CHECK_EQ(bulk[0], 'x');
}

static int read_half(UNUSED void *arg) {
    static char sink[BULK / 2];
    return OUTCOME(recv(ends[0], sink, sizeof sink, MSG_WAITALL));
}

static int cancel_after_half(void *group) {
    CHECK_EQ(read_half(NULL), BULK / 2);
    gort_group_cancel(group);
    return 0;
}

HOOKED_TEST(a_cancelled_message_has_the_length_that_was_sent) {
    prepare(SOCK_STREAM, BULK);
    gort_group *group = gort_group_new();
    task *canceller = start(GOROUTINE, cancel_after_half, group);
    CHECK_OK(gort_group_enter(group));
    CHECK_EQ(send_messages(AS_ARG(1)), 1);
    CHECK_OK(gort_group_leave(group));
    CHECK_EQ(finish(canceller), 0);
    CHECK_THAT(messages[0].msg_len, >=, BULK / 2);
    CHECK_THAT(messages[0].msg_len, <, BULK);
    gort_group_free(group);
}

static int receive_two(UNUSED void *arg) { return OUTCOME(recvmmsg(ends[0], messages, 2, 0, NULL)); }

HOOKED_TEST(an_error_that_ends_a_batch_is_kept_for_the_next_call) {
    prepare(SOCK_DGRAM, 1);
    struct sockaddr_in addresses[2];
    for (int i = 0; i < 2; i++) {
        socklen_t size = sizeof *addresses;
        addresses[i] = (struct sockaddr_in){AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
        CHECK_SYS(ends[i] = socket(AF_INET, SOCK_DGRAM, 0));
        CHECK_SYS(bind(ends[i], (struct sockaddr *)&addresses[i], size));
        CHECK_SYS(getsockname(ends[i], (struct sockaddr *)&addresses[i], &size));
    }
    for (int i = 0; i < 2; i++)
        CHECK_SYS(connect(ends[i], (struct sockaddr *)&addresses[1 - i], sizeof *addresses));
    CHECK_EQ(send(ends[1], "x", 1, 0), 1);
    task *receiver = start_parked(GOROUTINE, receive_two, NULL);
    CHECK_SYS(close(ends[1]));
    CHECK_EQ(send(ends[0], "y", 1, 0), 1);
    CHECK_EQ(finish(receiver), 1);
    CHECK_ERRNO(recv(ends[0], bulk, 1, MSG_DONTWAIT), ECONNREFUSED);
}

static int send_file(UNUSED void *arg) {
    int file = memfd_create("bulk", 0);
    CHECK_SYS(ftruncate(file, BULK));
    return OUTCOME(sendfile(ends[1], file, NULL, BULK));
}

HOOKED_TEST(sendfile_outlives_a_connection_that_a_cancellation_shuts_down) {
    prepare(SOCK_STREAM, 0);
    task *sender = start_parked(GOROUTINE, send_file, NULL);
    CHECK_CANCELLED(write(ends[1], "x", 1));
    int sent = finish(sender);
    CHECK_THAT(sent, >, 0);
    CHECK_THAT(sent, <, BULK);
}
