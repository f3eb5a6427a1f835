#include <arpa/inet.h>
#include <fcntl.h>
#include <sys/socket.h>

#include "agentd/egress/tunnel.h"
#include "tests/unit/agentd/loop_turn.h"
#include "tests/unit/unit.h"

/* A program and its server, with a tunnel between them. */
typedef struct {
    int program, server;
    Op *tunnel; /* until it is done */
} Link;

static Tunnels tunnels;

static void connect_pair(int *near, int *far) {
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
    AUTO_FD listener = socket(AF_INET, SOCK_STREAM, 0);
    assert_return_code(bind(listener, (struct sockaddr *)&address, sizeof address), errno);
    listen(listener, 1);
    getsockname(listener, (struct sockaddr *)&address, &(socklen_t){sizeof address});
    *near = socket(AF_INET, SOCK_STREAM, 0);
    assert_return_code(connect(*near, (struct sockaddr *)&address, sizeof address), errno);
    fcntl(*near, F_SETFL, O_NONBLOCK);
    *far = accept(listener, NULL, NULL); /* it blocks, which a tunnel must not mind */
}

static void tunnel_ended(Error *err, json_t *result, void *user) {
    error_free(err);
    ((Link *)user)->tunnel = NULL;
}

static void link_open(Link *link) {
    int client, server;
    connect_pair(&link->program, &client);
    connect_pair(&link->server, &server);
    link->tunnel =
        tunnel_start(&tunnels, client, &(HttpSocket){.fd = server}, (Then){NULL, tunnel_ended, link});
}

static void link_close(Link *link) {
    fd_close(&link->program);
    fd_close(&link->server);
    for (uint64_t end_ms = clock_monotonic_ms() + 5000; link->tunnel; loop_turn(0))
        assert_true(clock_monotonic_ms() < end_ms);
}

static void reset(int *fd) {
    setsockopt(*fd, SOL_SOCKET, SO_LINGER, &(struct linger){.l_onoff = 1}, sizeof(struct linger));
    fd_close(fd);
}

/* Gives the errno with which the stream ends, or 0. */
static int read_to_end(int fd, Buf *out) {
    char data[16 * KIB];
    for (uint64_t end_ms = clock_monotonic_ms() + 5000; clock_monotonic_ms() < end_ms; loop_turn(0)) {
        ssize_t got = recv(fd, data, sizeof data, 0);
        if (got > 0)
            buf_add(out, data, (size_t)got);
        else if (got == 0 || errno != EAGAIN)
            return got ? errno : 0;
    }
    return ETIMEDOUT;
}

/* Sends until every buffer on the way is full, and gives how much that was. */
static size_t fill(int fd) {
    static const char data[64 * KIB];
    size_t total = 0;
    for (bool moves = true; moves && total < 256 * MIB;) {
        ssize_t put = send(fd, data, sizeof data, MSG_NOSIGNAL);
        total += (size_t)MAX(put, 0);
        moves = loop_turn(0) || put > 0;
    }
    return total;
}

typedef struct {
    int from, to;
    size_t length, sent, received;
    bool is_shut, has_ended;
} Stream;

static char byte_at(size_t offset) {
    return (char)(offset % 251);
}

static void write_some(Stream *stream, size_t most) {
    static char data[128 * KIB];
    size_t length = MIN(most, stream->length - stream->sent);
    for (size_t i = 0; i < length; i++)
        data[i] = byte_at(stream->sent + i);
    ssize_t put = length ? send(stream->from, data, length, MSG_NOSIGNAL) : 0;
    stream->sent += (size_t)MAX(put, 0);
    if (stream->sent == stream->length && !stream->is_shut)
        stream->is_shut = shutdown(stream->from, SHUT_WR) == 0;
}

static void read_some(Stream *stream, size_t most) {
    static char data[128 * KIB];
    ssize_t got = recv(stream->to, data, most, 0);
    assert_true(got >= 0 || errno == EAGAIN);
    for (ssize_t i = 0; i < got; i++)
        if (data[i] != byte_at(stream->received++))
            fail_msg("byte %zu is wrong", stream->received);
    stream->has_ended = got == 0;
}

static void each_direction_arrives_whole_in_any_order_of_reads_and_writes(void **state) {
    uint64_t seed = 1;
    for (int round = 0; round < 24; round++) {
        Link link;
        link_open(&link);
        Stream streams[] = {{.from = link.program, .to = link.server},
                            {.from = link.server, .to = link.program}};
        for (int i = 0; i < 2; i++)
            streams[i].length = random_below(&seed, (size_t)1 << random_below(&seed, 25));
        size_t writes_per_read = 1 + random_below(&seed, 20);
        while (!streams[0].has_ended || !streams[1].has_ended) {
            Stream *stream = &streams[random_below(&seed, 2)];
            size_t most = 1 + random_below(&seed, 128 * KIB);
            if (random_below(&seed, writes_per_read + 1))
                write_some(stream, most);
            else
                read_some(stream, most);
            loop_turn(0);
        }
        assert_int_equal(streams[0].received, streams[0].length);
        assert_int_equal(streams[1].received, streams[1].length);
        link_close(&link);
    }
    assert_false(tunnels.watch.is_set);
}

static void a_reader_that_stalls_holds_the_writer_back_and_the_loop_rests(void **state) {
    Link link;
    link_open(&link);
    shutdown(link.program, SHUT_WR);
    size_t sent = fill(link.server);
    assert_in_range(sent, TUNNEL_CHUNK_BYTES, 64 * MIB);
    shutdown(link.server, SHUT_WR);
    int busy_turns = 0;
    for (int i = 0; i < 1000; i++)
        busy_turns += loop_turn(0);
    assert_in_range(busy_turns, 0, 200);
    AUTO_BUF received = {0};
    assert_int_equal(read_to_end(link.program, &received), 0);
    assert_int_equal(received.length, sent);
    link_close(&link);
}

static void a_reset_is_passed_on_after_what_came_before_it(void **state) {
    Link link;
    link_open(&link);
    fill(link.program);
    send(link.server, "too large", 9, 0);
    reset(&link.server);
    AUTO_BUF received = {0};
    assert_int_equal(read_to_end(link.program, &received), ECONNRESET);
    assert_string_equal(buf_text(&received), "too large");
    link_close(&link);
}

static void a_program_that_leaves_ends_a_download(void **state) {
    Link link;
    link_open(&link);
    fill(link.server);
    fd_close(&link.program);
    AUTO_BUF received = {0};
    assert_int_equal(read_to_end(link.server, &received), ECONNRESET);
    link_close(&link);
}

static void a_cancel_resets_both(void **state) {
    Link link;
    link_open(&link);
    op_cancel(link.tunnel);
    AUTO_BUF received = {0};
    assert_int_equal(read_to_end(link.server, &received), ECONNRESET);
    assert_int_equal(read_to_end(link.program, &received), ECONNRESET);
    link_close(&link);
}

static void a_turn_serves_a_few_tunnels_and_none_is_passed_over(void **state) {
    static const char data[TUNNEL_CHUNK_BYTES];
    Link links[64];
    for (size_t i = 0; i < COUNT(links); i++)
        link_open(&links[i]);
    while (loop_turn(0))
        ;
    for (size_t i = 0; i < COUNT(links); i++)
        for (int chunk = 0; chunk < 4; chunk++)
            send(links[i].server, data, sizeof data, 0);
    size_t served = 0;
    for (int turns = 1; turns <= 8; turns++) {
        loop_turn(0);
        served = 0;
        for (size_t i = 0; i < COUNT(links); i++)
            served += recv(links[i].program, &(char){0}, 1, MSG_PEEK) > 0;
        assert_in_range(served, 1, 8 * turns);
    }
    assert_int_equal(served, COUNT(links));
    for (size_t i = 0; i < COUNT(links); i++)
        link_close(&links[i]);
}

static void a_socket_that_was_set_to_linger_does_not_hold_the_loop(void **state) {
    Link link;
    int client, server;
    connect_pair(&link.program, &client);
    connect_pair(&link.server, &server);
    link.tunnel =
        tunnel_start(&tunnels, client, &(HttpSocket){.fd = server}, (Then){NULL, tunnel_ended, &link});
    setsockopt(server, SOL_SOCKET, SO_LINGER, &(struct linger){true, 3}, sizeof(struct linger));
    while (send(server, &link, sizeof link, MSG_DONTWAIT) > 0)
        ;
    shutdown(link.program, SHUT_WR);
    shutdown(link.server, SHUT_WR);
    uint64_t start_ms = clock_monotonic_ms();
    while (link.tunnel)
        loop_turn(1000);
    assert_in_range(clock_monotonic_ms() - start_ms, 0, 2000);
    link_close(&link);
}

UNIT_MAIN(TEST(a_socket_that_was_set_to_linger_does_not_hold_the_loop),
          TEST(each_direction_arrives_whole_in_any_order_of_reads_and_writes),
          TEST(a_reader_that_stalls_holds_the_writer_back_and_the_loop_rests),
          TEST(a_reset_is_passed_on_after_what_came_before_it), TEST(a_program_that_leaves_ends_a_download),
          TEST(a_cancel_resets_both), TEST(a_turn_serves_a_few_tunnels_and_none_is_passed_over))
