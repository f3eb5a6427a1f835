#include <fcntl.h>
#include <netinet/in.h>

#include "agentd/egress/entrance_listener.h"
#include "agentd/toolhost/wire.h"
#include "lib/net/http_server.h"
#include "tests/unit/unit.h"

static void keep(int fd, void *kept) {
    *(int *)kept = fd;
}

static int connect_to(int listener) {
    struct sockaddr_in address;
    getsockname(listener, (struct sockaddr *)&address, &(socklen_t){sizeof address});
    int fd = socket(AF_INET, SOCK_STREAM, 0);
    assert_int_equal(connect(fd, (struct sockaddr *)&address, sizeof address), 0);
    return fd;
}

static void only_a_tcp_listener_is_taken(void **state) {
    int local = socket(AF_UNIX, SOCK_STREAM, 0);
    assert_int_equal(bind(local, &(struct sockaddr){.sa_family = AF_UNIX}, sizeof(sa_family_t)), 0);
    assert_int_equal(listen(local, 1), 0);
    int offered[] = {local, open("/dev/null", O_RDONLY), socket(AF_INET, SOCK_STREAM, 0),
                     socket(AF_INET, SOCK_DGRAM, 0)};
    for (size_t i = 0; i < COUNT(offered); i++) {
        Listener listener = {0};
        assert_fails(listener_open(&listener, offered[i], keep, NULL), "no TCP listener");
        assert_int_equal(fcntl(offered[i], F_GETFD), -1);
    }
}

static void a_connection_does_not_inherit_a_wait_at_its_close(void **state) {
    int fd, accepted = -1;
    Listener listener = {0};
    assert_ok(http_listen("127.0.0.1:0", &fd) ?: listener_open(&listener, fd, keep, &accepted));
    struct linger linger = {true, 1000};
    setsockopt(fd, SOL_SOCKET, SO_LINGER, &linger, sizeof linger);
    int client = connect_to(fd);
    assert_ok(AWAIT(NULL, op_sleep(20, AWAITED)));
    assert_int_equal(getsockopt(accepted, SOL_SOCKET, SO_LINGER, &linger, &(socklen_t){sizeof linger}), 0);
    assert_false(linger.l_onoff);
    close(accepted);
    close(client);
    listener_close(&listener);
}

/* Both are told of the one connection, so the second finds it gone. */
static void a_listener_that_was_made_to_block_does_not_hold_the_loop(void **state) {
    int fd, accepted = -1;
    Listener both[2] = {0};
    assert_ok(http_listen("127.0.0.1:0", &fd));
    for (size_t i = 0; i < COUNT(both); i++)
        assert_ok(listener_open(&both[i], dup(fd), keep, &accepted));
    fcntl(fd, F_SETFL, 0);
    int client = connect_to(fd);
    assert_ok(AWAIT(NULL, op_sleep(20, AWAITED)));
    assert_int_equal(close(accepted), 0);
    assert_true(!both[0].accepted != !both[1].accepted);
    for (size_t i = 0; i < COUNT(both); i++)
        listener_close(&both[i]);
    close(fd);
    close(client);
}

static void a_lingering_socket_in_an_unread_packet_does_not_hold_the_loop(void **state) {
    static const char data[64 * KIB];
    int listener, pair[2];
    assert_ok(http_listen("127.0.0.1:0", &listener));
    int fd = connect_to(listener);
    while (send(fd, data, sizeof data, MSG_DONTWAIT) > 0)
        ;
    setsockopt(fd, SOL_SOCKET, SO_LINGER, &(struct linger){true, 3}, sizeof(struct linger));
    assert_int_equal(socketpair(AF_UNIX, SOCK_SEQPACKET, 0, pair), 0);
    assert_return_code(wire_send_fds(pair[1], 0, &fd, 1), errno);
    close(fd);
    uint64_t start_ms = clock_monotonic_ms();
    socket_discard(&pair[0]);
    assert_in_range(clock_monotonic_ms() - start_ms, 0, 2000);
    close(pair[1]);
    close(listener);
}

UNIT_MAIN(TEST(a_lingering_socket_in_an_unread_packet_does_not_hold_the_loop),
          TEST(only_a_tcp_listener_is_taken), TEST(a_connection_does_not_inherit_a_wait_at_its_close),
          TEST(a_listener_that_was_made_to_block_does_not_hold_the_loop))
