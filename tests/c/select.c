// Go's select semantics.
#include "support/net.h"

static gort_chan *first, *second;
static atomic_bool stop;

ANY_TEST(ready_case_is_chosen_and_others_are_untouched) {
    gort_chan *empty = int_chan(1), *ready = int_chan(1), *unbuffered = int_chan(0);
    CHECK_OK(send_seven(ready));
    int values[] = {1, 2, 3};
    gort_case cases[] = {{empty, &values[0], GORT_RECV, 99},
                         {ready, &values[1], GORT_RECV, 99},
                         {unbuffered, &values[2], GORT_SEND, 99}};
    CHECK_EQ(gort_select(cases, 3, GORT_FOREVER), 1);
    CHECK_OK(cases[1].status);
    CHECK(values[0] == 1 && values[1] == 7 && values[2] == 3);
    CHECK_STATUS(gort_select(cases, 3, 0), GORT_ETIMEOUT);
    CHECK_TIMES_OUT(gort_select(cases, 3, 10 * MS), 10 * MS);
    CHECK_STATUS(gort_chan_recv(unbuffered, NULL, 0), GORT_ETIMEOUT);
}

TIMING_TEST(null_cases_are_never_ready) {
    gort_case cases[] = {{NULL, NULL, GORT_RECV, 0},
                         {NULL, NULL, GORT_SEND, 0},
                         {NULL, NULL, GORT_READABLE, 0},
                         {int_chan(1), &(int){1}, GORT_SEND, 0}};
    CHECK_STATUS(gort_select(NULL, 0, 0), GORT_ETIMEOUT);
    CHECK_TIMES_OUT(gort_select(NULL, 0, 10 * MS), 10 * MS);
    CHECK_TIMES_OUT(gort_select(cases, 3, 10 * MS), 10 * MS);
    CHECK_EQ(gort_select(cases, 4, GORT_FOREVER), 3);
}

ANY_TEST(closed_channel_is_ready_with_a_closed_status) {
    gort_chan *chan = int_chan(0);
    CHECK_OK(gort_chan_close(chan));
    gort_case receive = {chan, NULL, GORT_RECV, 0}, send = {chan, &(int){1}, GORT_SEND, 0};
    CHECK_EQ(gort_select(&receive, 1, 0), 0);
    CHECK_STATUS(receive.status, GORT_ECLOSED);
    CHECK_EQ(gort_select(&send, 1, GORT_FOREVER), 0);
    CHECK_STATUS(send.status, GORT_ECLOSED);
}

// Cases that are never ready lie between, since they skew a scan from a random start.
ANY_TEST(choice_among_ready_cases_is_uniform) {
    gort_chan *never = int_chan(0);
    gort_case cases[8];
    int chosen[8] = {0};
    for (int i = 0; i < 8; i++) {
        bool ready = i < 2 || i == 7;
        cases[i] = (gort_case){ready ? int_chan(0) : never, NULL, GORT_RECV, 0};
        if (ready)
            CHECK_OK(gort_chan_close(cases[i].on));
    }
    for (int round = 0; round < 30000; round++) {
        int index = gort_select(cases, 8, GORT_FOREVER);
        CHECK(index >= 0 && index < 8);
        chosen[index]++;
    }
    // The margin is twelve standard deviations.
    for (int i = 0; i < 8; i++)
        CHECK_THAT(abs(chosen[i] - (cases[i].on == never ? 0 : 10000)), <, 1000);
}

ANY_TEST(select_does_not_meet_itself) {
    gort_chan *chan = int_chan(0);
    int in = 0, out = 5;
    gort_case cases[] = {
        {chan, &out, GORT_SEND, 0}, {chan, &in, GORT_RECV, 0}, {chan, &in, GORT_RECV, 0}};
    CHECK_TIMES_OUT(gort_select(cases, 3, 10 * MS), 10 * MS);
    task *partner = start(GOROUTINE, recv_int, chan);
    CHECK_EQ(gort_select(cases, 3, GORT_FOREVER), 0);
    CHECK_EQ(finish(partner), 5);
    partner = start(THREAD, send_seven, chan);
    CHECK_THAT(gort_select(cases, 3, GORT_FOREVER), >=, 1);
    CHECK_EQ(in, 7);
    CHECK_OK(finish(partner));
    CHECK_STATUS(gort_chan_send(chan, &out, 0), GORT_ETIMEOUT);
}

// Returns how many of the exchanges were sends. The two sides list the channels in opposite order.
static int exchange(void *reversed) {
    gort_chan *a = reversed ? second : first, *b = reversed ? first : second;
    int sends = 0;
    for (int round = 0; round < 10000; round++) {
        int in = -1;
        gort_case cases[] = {{a, &round, GORT_SEND, 0}, {b, &in, GORT_RECV, 0}};
        int chosen = gort_select(cases, 2, GORT_FOREVER);
        CHECK_EQ(in, chosen == 1 ? round : -1);
        CHECK_THAT(chosen, >=, 0);
        sends += chosen == 0;
    }
    return sends;
}

ANY_TEST(two_selects_pair_up) {
    first = int_chan(0);
    second = int_chan(0);
    task *other = start(GOROUTINE, exchange, AS_ARG(1));
    int sends = exchange(NULL);
    CHECK_EQ(sends + finish(other), 10000);
}

static int poll_both(UNUSED void *arg) {
    gort_case cases[] = {{first, NULL, GORT_RECV, 0}, {second, NULL, GORT_RECV, 0}};
    for (; !stop; gort_yield()) {
        int chosen = gort_select(cases, 2, 0);
        CHECK_THAT(chosen, >=, 0);
        CHECK_OK(send_seven(cases[chosen].on));
    }
    return GORT_OK;
}

// Two values move between two channels. The other party holds at most one, so one is always queued,
// and a select that looks at the channels one after the other can miss it.
TEST(zero_timeout_never_misses_when_some_case_is_always_ready) {
    first = int_chan(3);
    second = int_chan(3);
    CHECK_OK(send_seven(first));
    CHECK_OK(send_seven(first));
    task *poller = start(GOROUTINE, poll_both, NULL);
    for (int64_t end = now_ns() + 300 * MS; now_ns() < end;) {
        gort_case cases[] = {{first, NULL, GORT_RECV, 0}, {second, NULL, GORT_RECV, 0}};
        int chosen = gort_select(cases, 2, 0);
        CHECK_THAT(chosen, >=, 0);
        CHECK_OK(send_seven(cases[1 - chosen].on));
    }
    stop = true;
    CHECK_OK(finish(poller));
}

enum { MANY = 5000 };

static gort_case many[MANY];

static int select_many(void *timeout_ms) { return gort_select(many, MANY, AS_INT(timeout_ms) * MS); }

TEST(thousands_of_cases) {
    int value = 0;
    for (int i = 0; i < MANY; i++)
        many[i] = (gort_case){int_chan(0), &value, GORT_RECV, 0};
    FOR_EACH_KIND(kind) {
        CHECK_STATUS(finish(start(kind, select_many, AS_ARG(5))), GORT_ETIMEOUT);
        task *selector = start_parked(kind, select_many, AS_ARG(60000));
        CHECK_OK(send_int(many[4321].on, 10 + kind));
        CHECK_EQ(finish(selector), 4321);
        CHECK_EQ(value, 10 + kind);
        for (int i = 0; i < MANY; i++)
            CHECK_STATUS(gort_chan_send(many[i].on, &value, 0), GORT_ETIMEOUT);
    }
}

static gort_wg *racers;

static void race_send(UNUSED void *arg) {
    CHECK_OK(send_seven(first));
    CHECK_OK(gort_wg_done(racers));
}

static void race_close(UNUSED void *arg) {
    CHECK_OK(gort_chan_close(second));
    CHECK_OK(gort_wg_done(racers));
}

// Fills the stack that select just used, and checks that the losing arm leaves it alone.
__attribute__((noinline)) static void wait_for_racers_over_old_frames(void) {
    volatile uint64_t canary[256];
    for (size_t i = 0; i < LENGTH(canary); i++)
        canary[i] = UINT64_MAX;
    CHECK_OK(gort_wg_wait(racers, GORT_FOREVER));
    for (size_t i = 0; i < LENGTH(canary); i++)
        CHECK_EQ(canary[i], UINT64_MAX);
}

ANY_TEST(send_and_close_race_with_registration) {
    racers = gort_wg_new();
    for (int round = 0; round < 10000; round++) {
        first = int_chan(1);
        second = int_chan(0);
        CHECK_OK(gort_wg_add(racers, 2));
        CHECK_OK(gort_go(round % 2 ? race_send : race_close, NULL));
        CHECK_OK(gort_go(round % 2 ? race_close : race_send, NULL));
        int value = 0;
        gort_case cases[] = {{first, &value, GORT_RECV, 0}, {second, NULL, GORT_RECV, 0}};
        int chosen = gort_select(cases, 2, GORT_FOREVER);
        wait_for_racers_over_old_frames();
        CHECK(chosen == 0 || chosen == 1);
        CHECK_STATUS(cases[chosen].status, chosen ? GORT_ECLOSED : GORT_OK);
        CHECK_EQ(value, chosen ? 0 : 7);
        CHECK_STATUS(gort_chan_recv(first, NULL, 0), chosen ? GORT_OK : GORT_ETIMEOUT);
        gort_chan_free(first);
        gort_chan_free(second);
    }
}

static int select_mixed(void *conn) {
    gort_case cases[] = {{first, NULL, GORT_RECV, 0},
                         {second, &(int){8}, GORT_SEND, 0},
                         {conn, NULL, GORT_READABLE, 0}};
    return gort_select(cases, 3, 50 * SECOND);
}

TEST(one_arm_commits_among_receive_send_socket_and_timeout) {
    first = int_chan(0);
    second = int_chan(0);
    connection pair = connect_pair();
    FOR_EACH_KIND(kind) {
        for (int round = 0; round < 6; round++) {
            task *selector = start_parked(kind, select_mixed, pair.server);
            bool wrote = round % 3 == 0;
            if (wrote)
                write_byte(pair.client, 1);
            bool sent = round % 3 != 2 && gort_chan_send(first, &round, 0) == GORT_OK;
            bool received = gort_chan_recv(second, NULL, 0) == GORT_OK;
            CHECK(!(sent && received));
            CHECK_EQ(finish(selector), sent ? 0 : received ? 1 : 2);
            if (wrote)
                CHECK_EQ(read_byte(pair.server), 1);
        }
    }
}

static int select_one(void *only) { return gort_select(only, 1, GORT_FOREVER); }

ANY_TEST(readable_lasts_until_the_data_is_read) {
    connection pair = connect_pair();
    gort_case readable = {pair.server, NULL, GORT_READABLE, 99};
    CHECK_TIMES_OUT(gort_select(&readable, 1, 10 * MS), 10 * MS);
    task *selector = start_parked(GOROUTINE, select_one, &readable);
    CHECK_OK(gort_write(pair.client, "ab", 2, GORT_FOREVER, NULL));
    CHECK_EQ(finish(selector), 0);
    CHECK_OK(readable.status);
    CHECK_EQ(gort_select(&readable, 1, 0), 0);
    CHECK_EQ(read_byte(pair.server), 'a');
    CHECK_EQ(gort_select(&readable, 1, 5 * SECOND), 0);
    CHECK_EQ(read_byte(pair.server), 'b');
    CHECK_STATUS(gort_select(&readable, 1, 10 * MS), GORT_ETIMEOUT);
    gort_socket_free(pair.client);
    CHECK_EQ(select_one(&readable), 0);
    CHECK_STATUS(read_byte(pair.server), GORT_EOF);
}

ANY_TEST(writable_follows_the_send_buffer) {
    connection pair = connect_pair();
    gort_case writable = {pair.client, NULL, GORT_WRITABLE, 0};
    CHECK_EQ(gort_select(&writable, 1, 0), 0);
    size_t queued = fill_send_buffer(pair.client);
    task *selector = start_parked(GOROUTINE, select_one, &writable);
    discard_bytes(pair.server, queued);
    CHECK_EQ(finish(selector), 0);
}

// poll(2) calls a Unix socket full from a quarter of its buffer on.
ANY_TEST(a_write_that_fits_does_not_wait_after_a_select_found_no_room) {
    static const char block[1024];
    gort_socket *writer, *reader;
    CHECK_OK(gort_socket_pair("unix", &writer, &reader));
    while (gort_select(&(gort_case){.on = writer, .op = GORT_WRITABLE}, 1, 0) == 0)
        CHECK_OK(gort_write(writer, block, sizeof block, 0, NULL));
    CHECK_OK(gort_write(writer, block, 1, GORT_FOREVER, NULL));
}

ANY_TEST(listener_is_readable_when_a_connection_waits) {
    gort_socket *listener = listen_on_loopback(), *conn;
    gort_case readable = {listener, NULL, GORT_READABLE, 0};
    task *selector = start_parked(GOROUTINE, select_one, &readable);
    dial_listener(listener);
    CHECK_EQ(finish(selector), 0);
    CHECK_OK(gort_accept(listener, 0, &conn));
    selector = start_parked(THREAD, select_one, &readable);
    CHECK_OK(gort_socket_close(listener));
    CHECK_EQ(finish(selector), 0);
    CHECK_STATUS(readable.status, GORT_ECLOSED);
}
