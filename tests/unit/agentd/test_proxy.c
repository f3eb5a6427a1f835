/* Only the tests that serve a client connect, and only to a listener of their own. */
#include <arpa/inet.h>
#include <sys/resource.h>
#include <sys/socket.h>

#include "agentd/egress/dial.h"
#include "agentd/egress/request_head.h"
#include "agentd/egress/resolver.h"
#include "lib/base/file.h"
#include "lib/base/memory_cap.h"
#include "lib/spec/certificate.h"
#include "tests/unit/agentd/loop_turn.h"
#include "tests/unit/unit.h"

#define TOKEN "0123456789abcdef0123456789abcdef"
#define TOKEN_AS_BASIC "MDEyMzQ1Njc4OWFiY2RlZjAxMjM0NTY3ODlhYmNkZWY6eA=="

static void heads_are_read_or_refused_by_cause(void **state) {
    static const char *const cases[][2] = {
        {"CONNECT a.test:443 HTTP/1.1\r\nHost: b.test\r\n\r\n", "a.test:443"},
        {"connect  A.Test.:443\tHTTP/1.0\n\n", "a.test:443"},
        {"CONNECT [::FFFF:10.0.0.1]:22 HTTP/1.1\r\n\r\n", "10.0.0.1:22"},
        {"CONNECT 0x7f.1:80 HTTP/1.1\r\n\r\n", "127.0.0.1:80"},
        {"CONNECT a.test:1 HTTP/1.1\r\nproxy-authorization:basic  " TOKEN_AS_BASIC " \r\n\r\n",
         "a.test:1" TOKEN},
        {"CONNECT a.test:1 HTTP/1.1\r\nProxy-Authorization: Basic dXNlcjp4\r\n\r\n", "a.test:1"},
        {"CONNECT a.test:1 HTTP/1.1\r\nProxy-Authorization: Basic !\r\n\r\n", "a.test:1"},
        {"CONN", "incomplete"},
        {"CONNECT a.test:443 HTTP/1.1\r\n\r", "incomplete"},
        {"COP", "other"},
        {"G", "other"},
        {"CONNECT a.test HTTP/1.1\r\n\r\n", "the target of CONNECT has no port"},
        {"CONNECT a.test:65536 HTTP/1.1\r\n\r\n", "the target of CONNECT: "},
        {"CONNECT a.test:1@b.test:1 HTTP/1.1\r\n\r\n", "the target of CONNECT: "},
        {"CONNECT a.test:443\r\n\r\n", "the request line"},
        {"CONNECT \n\n", "the request line"},
        {"CONNECT a.test:443 HTTP/1.1 x\r\n\r\n", "the request line"},
        {"\x16\x03\x01", "this proxy speaks plain HTTP"},
    };
    for (size_t i = 0; i < COUNT(cases); i++) {
        RequestHead head;
        AUTO(Error) err = request_head_parse(cases[i][0], strlen(cases[i][0]), &head);
        if (err) {
            assert_non_null(text_after(err->message, cases[i][1]));
        } else if (head.kind == HEAD_CONNECT) {
            AUTO(char) read = xformat("%s%s", destination_text(&head.destination).text, head.token);
            assert_string_equal(read, cases[i][1]);
            assert_int_equal(head.length, strlen(cases[i][0]));
        } else {
            assert_string_equal(head.kind == HEAD_INCOMPLETE ? "incomplete" : "other", cases[i][1]);
        }
    }
}

static Destination destination_of(const char *text) {
    Destination destination;
    assert_ok(destination_parse(text, 443, &destination));
    return destination;
}

static void no_proxy_takes_the_usual_spellings(void **state) {
    static const struct {
        const char *list, *destination;
        bool covers;
    } cases[] = {
        {"*", "a.test", true},
        {"corp.test", "corp.test", true},
        {"corp.test", "a.corp.test", true},
        {"corp.test", "acorp.test", false},
        {".corp.test", "corp.test", true},
        {"*.corp.test", "a.b.corp.test", true},
        {" x.test ,, CORP.test.\r\n", "corp.test", true},
        {"x.test corp.test", "corp.test", true},
        {"corp.test:8443", "corp.test:8443", true},
        {"corp.test:8443", "corp.test", false},
        {"10.0.0.0/8", "10.1.2.3", true},
        {"10.0.0.0/8", "11.1.2.3", false},
        {"10.0.0.0/8", "a.test", false},
        {"10.1.2.3", "110.1.2.3", false},
        {"fd00::1", "[fd00:0::1]:80", true},
        {"[fd00::1]", "[fd00::1]:80", true},
        {"fd00::/8", "[fd00::1]:80", true},
        {"<local>,.,*.", "a.test", false},
        {NULL, "a.test", false},
    };
    for (size_t i = 0; i < COUNT(cases); i++) {
        Destination destination = destination_of(cases[i].destination);
        if (no_proxy_covers(cases[i].list, &destination) != cases[i].covers)
            fail_msg("%s and %s", cases[i].list, cases[i].destination);
    }
}

/* Single quotes stand for double ones. */
static json_t *json_of(const char *text) {
    AUTO(char) copy = xstrdup(text);
    for (char *quote; (quote = strchr(copy, '\''));)
        *quote = '"';
    json_t *json = NULL;
    assert_ok(json_parse(copy, strlen(copy), &json));
    return json;
}

static Spec *spec_of(const char *policy) {
    AUTO(char) text =
        xformat("{'format': 1, 'name': 'a', 'callers': [],"
                " 'peers': {'b': {'url': 'http://127.0.0.1:7001', 'token': 't'}},"
                " 'settings': {'model': {'label': 'p/m', 'provider': 'p', 'protocol': 'chat', 'model': 'm',"
                " 'base_url': 'u', 'output_format': 'never'}}, 'egress': %s}",
                policy);
    AUTO(json_t) json = json_of(text);
    Spec *spec = NULL;
    assert_ok(spec_read(json, &spec));
    return spec;
}

static char state_dir[] = "/tmp/test-proxy-XXXXXX";
static Verdict last_verdict;
static Op *question;

static void note(void *user, const Origin *origin, const Destination *destination, Verdict verdict,
                 const Error *refusal) {
    last_verdict = verdict;
}

static void question_clear(void *self) {
    question = NULL;
}

static Op *ask_start(void *user, const Origin *origin, const Destination *destination, Then then) {
    static const OpType type = {.size = sizeof(Op), .clear = question_clear};
    return question = op_new(&type, then);
}

static void remove_state(void) {
    AUTO(char) path = path_join(state_dir, EGRESS_AUTHORITY_NAME);
    unlink(path);
    rmdir(state_dir);
}

static Egress *egress_of(const char *policy, const char *network) {
    if (text_ends_with(state_dir, "XXXXXX") && mkdtemp(state_dir))
        atexit(remove_state);
    AUTO(json_t) settings = json_of(network);
    http_set_network(settings);
    AUTO(Spec) spec = spec_of(policy);
    return egress_new(spec, (Overseer){.ask_start = ask_start, .note = note}, AGENT_PORT, state_dir);
}

static void egress_close(Egress *egress) {
    assert_ok(AWAIT(NULL, egress_close_start(egress, AWAITED)));
}

#define PROXY "{'https_proxy': 'http://proxy.test', 'no_proxy': 'near.test'}"
#define CONTAINER "{'loopback': {'8080': '/relay'}}"
enum { LISTED = 1, TRANSPARENT = 2, PRIVATE_IPS = 4 };

static void a_route_has_only_addresses_that_passed(void **state) {
    static const struct {
        const char *network, *destination, *addresses;
        int flags;
        const char *outcome;
    } cases[] = {
        {"{}", "a.test", "['44.128.0.1', '2a00::1']", 0, "direct 44.128.0.1,2a00::1"},
        {"{}", "a.test", "['10.0.0.1', '44.128.0.1', '127.0.0.1']", 0, "direct 44.128.0.1"},
        {"{}", "a.test", "['10.0.0.1', 'fd00::1', 'fe80::1', '169.254.169.254']", 0, "private"},
        {"{}", "a.test", "['0.0.0.0', '::', '::1', '64:ff9b::a00:1', '2002:7f00:1::']", 0, "private"},
        {"{}", "a.test", "['44.128.0.9']", 0, "private"}, /* the host's own */
        {"{}", "a.test", "['44.128.1.1']", LISTED, "denied"},
        {"{}", "a.test", "['44.128.1.1']", PRIVATE_IPS, "denied"},
        {"{}", "a.test", "['10.0.0.1']", LISTED, "direct 10.0.0.1"},
        {"{}", "a.test", "['10.0.0.1']", PRIVATE_IPS, "direct 10.0.0.1"},
        {"{}", "a.test", "[]", 0, "nowhere "},
        {"{}", "localhost:9000", "['127.0.0.1', '::1']", LISTED, "agent"},
        {"{}", "a.test:9000", "['0.0.0.0']", LISTED, "agent"},
        {"{}", "a.test:7001", "['127.0.0.2']", LISTED, "agent"},
        {"{}", "localhost:9000", "['127.0.0.1']", PRIVATE_IPS, "agent"},
        {"{}", "localhost:7001", "['127.0.0.1']", PRIVATE_IPS, "direct 127.0.0.1"},
        {"{}", "a.test:9000", "['44.128.0.1']", 0, "direct 44.128.0.1"},
        {CONTAINER, "localhost:8080", "['127.0.0.1', '::1']", LISTED, "relay 127.0.0.1,::1"},
        {CONTAINER, "a.test:8080", "['0.0.0.0']", LISTED, "relay 0.0.0.0"},
        {CONTAINER, "a.test:8080", "['127.0.0.1']", 0, "private"},
        {CONTAINER, "localhost:8080", "['127.0.0.1']", PRIVATE_IPS, "private"},
        {CONTAINER, "localhost:9000", "['127.0.0.1']", LISTED, "unreachable"},
        {PROXY, "a.test", "[]", 0, "proxy "},
        {PROXY, "a.test", "['44.128.0.1']", 0, "proxy 44.128.0.1"},
        {PROXY, "a.test", "['44.128.0.1', '10.0.0.1']", 0, "private"},
        {PROXY, "10.0.0.1", "['10.0.0.1']", 0, "private"},
        {PROXY, "a.test", "['10.0.0.1']", LISTED, "proxy 10.0.0.1"},
        {PROXY, "a.test", "['10.0.0.1']", LISTED | TRANSPARENT, "direct 10.0.0.1"},
        {PROXY, "a.test", "['44.128.0.1']", LISTED | TRANSPARENT, "proxy 44.128.0.1"},
        {PROXY, "a.test", "['127.0.0.1']", LISTED, "direct 127.0.0.1"},
        {PROXY, "near.test", "['44.128.0.1']", 0, "direct 44.128.0.1"},
        {PROXY, "near.test", "[]", 0, "nowhere "},
    };
    static const char *const kinds[] = {"nowhere", "direct", "relay", "proxy"};
    for (size_t i = 0; i < COUNT(cases); i++) {
        Egress *egress = egress_of("{'deny': [{'host': '44.128.1.0/24'}], 'host_addresses': ['44.128.0.9']}",
                                   cases[i].network);
        Dial dial = {.egress = egress,
                     .destination = destination_of(cases[i].destination),
                     .reaches_private = cases[i].flags & LISTED,
                     .knows_no_proxy = cases[i].flags & TRANSPARENT,
                     .allowed = cases[i].flags & PRIVATE_IPS ? json_true() : NULL};
        AUTO(json_t) addresses = json_of(cases[i].addresses);
        AUTO(Error) err = dial_choose_route(&dial, addresses);
        AUTO(char) route = xformat("%s %s", kinds[dial.route.kind], dial.route.addresses);
        const char *outcome = route;
        if (err)
            outcome = err->kind == ERR_FORBIDDEN ? verdict_name(last_verdict) : err->code;
        if (!text_is(outcome, cases[i].outcome) || (err && dial.route.kind != ROUTE_NOWHERE))
            fail_msg("%s at %s: %s", cases[i].destination, cases[i].addresses, outcome);
        egress_close(egress);
    }
}

static void the_password_of_a_proxy_is_known_as_it_is_sent(void **state) {
    AUTO(json_t) network = json_of("{'proxy': 'http://me:p%40ss~~@proxy.test:3128'}");
    http_set_network(network);
    AUTO(json_t) secrets = http_proxy_secrets();
    AUTO(json_t) expected = json_of("['bWU6cEBzc35+', 'bWU6cEBzc35%2B', 'p@ss~~']");
    assert_true(json_equal(secrets, expected));
}

static void look_ups_of_one_name_share_an_answer_and_may_be_left(void **state) {
    Resolver *resolver = resolver_new();
    Op *all = op_all(false, AWAITED);
    for (int i = 0; i < 100; i++) { /* getaddrinfo() asks no server about an address */
        AUTO(char) name = xformat("::ffff:10.0.0.%d", i / 2);
        AUTO(char) unwanted = xformat("10.0.1.%d", i);
        resolver_start(resolver, name, false, op_all_slot(all));
        op_cancel(resolver_start(resolver, unwanted, false, DETACHED));
    }
    AUTO(json_t) answers = NULL;
    assert_ok(AWAIT(&answers, all));
    assert_string_equal(json_string_value(json_array_get(json_array_get(answers, 99), 0)), "10.0.0.49");
    assert_ptr_equal(json_array_get(answers, 98), json_array_get(answers, 99));
    resolver_free(resolver);
}

#define RUN_UNTIL(condition)                                                                                 \
    for (uint64_t end_ms = clock_monotonic_ms() + 5000; !(condition); loop_turn(1000))                       \
    assert_true(clock_monotonic_ms() < end_ms)

static int listen_on_loopback(int *port) {
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
    int listener = socket(AF_INET, SOCK_STREAM | SOCK_NONBLOCK, 0);
    assert_return_code(bind(listener, (struct sockaddr *)&address, sizeof address), errno);
    listen(listener, 16);
    getsockname(listener, (struct sockaddr *)&address, &(socklen_t){sizeof address});
    *port = ntohs(address.sin_port);
    return listener;
}

static int client_of(Egress *egress, const char *first_bytes) {
    int pair[2];
    assert_return_code(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, pair), errno);
    send(pair[0], first_bytes, strlen(first_bytes), 0);
    egress_serve(egress, pair[1], &(Origin){0});
    return pair[0];
}

static void assert_receives(int fd, const char *part) {
    char text[2000] = "";
    RUN_UNTIL(recv(fd, text, sizeof text - 1, MSG_DONTWAIT) >= 0 || errno != EAGAIN);
    if (*part ? !strstr(text, part) : *text)
        fail_msg("\"%s\" lacks \"%s\"", text, part);
}

static void reply_arrived(Error *err, json_t *reply, void *done) {
    assert_ok(err);
    json_decref(reply);
    *(bool *)done = true;
}

/* Requests one URL by way of `addresses`. Gives the connection that it came on: `known`, or a new one. */
static int request_by_route(const char *addresses, int port, int listener, int known) {
    static const char reply[] = "HTTP/1.1 204 No Content\r\n\r\n";
    HttpRoute route = {.kind = ROUTE_ADDRESSES, .port = port};
    snprintf(route.addresses, sizeof route.addresses, "%s", addresses);
    bool done = false;
    http_start(&(HttpRequest){.url = "http://a.test/", .route = &route}, (Then){NULL, reply_arrived, &done});
    int fd = known;
    RUN_UNTIL(fd >= 0 || (fd = accept(listener, NULL, NULL)) >= 0);
    assert_receives(fd, "Host: a.test\r\n");
    send(fd, reply, strlen(reply), 0);
    loop_run_until(&done);
    return fd;
}

static void a_pooled_connection_serves_only_its_own_route(void **state) {
    int port;
    AUTO_FD listener = listen_on_loopback(&port);
    http_set_network(NULL);
    AUTO_FD first = request_by_route("127.0.0.1", port, listener, -1);
    request_by_route("127.0.0.1", port, listener, first);
    /* The listener has the port on IPv4 only, and this keeps others from having it on IPv6. */
    AUTO_FD closed = socket(AF_INET6, SOCK_STREAM, 0);
    struct sockaddr_in6 address = {AF_INET6, htons((uint16_t)port), .sin6_addr = IN6ADDR_LOOPBACK_INIT};
    assert_true(bind(closed, (struct sockaddr *)&address, sizeof address) == 0 || errno != EADDRINUSE);
    close(request_by_route("::1,127.0.0.1", port, listener, -1));
    assert_fails(
        AWAIT(NULL, http_start(&(HttpRequest){.url = "http://a.test/", .route = &(HttpRoute){0}}, AWAITED)),
        "no route");
}

#define LISTS_A_TEST                                                                                         \
    "'allow': [{'host': 'a.test', 'reaches_private': true}], 'known_hosts': {'a.test': '127.0.0.1'}"

static void a_head_may_come_byte_by_byte_with_data_behind_it(void **state) {
    int port;
    AUTO_FD listener = listen_on_loopback(&port);
    Egress *egress = egress_of("{" LISTS_A_TEST "}", "{}");
    AUTO_FD client = client_of(egress, "");
    AUTO(char) head = xformat("CONNECT a.test:%d HTTP/1.1\r\n\r", port);
    for (const char *at = head; *at; at++) {
        send(client, at, 1, 0);
        for (int turns = 0; loop_turn(0); turns++)
            assert_true(turns < 10);
    }
    send(client, "\nearly", 6, 0);
    shutdown(client, SHUT_WR);
    assert_receives(client, "HTTP/1.1 200 ");
    AUTO_FD server = accept(listener, NULL, NULL);
    assert_receives(server, "early");
    assert_receives(server, "");
    send(server, "late", 4, 0);
    assert_receives(client, "late");
    egress_close(egress);
}

static void a_new_spec_closes_only_what_it_no_longer_allows(void **state) {
    static const struct {
        const char *policy;
        bool stays_open;
    } cases[] = {
        {"{'asks': true, " LISTS_A_TEST "}", true},
        {"{}", false},
        {"{'asks': true}", false},
        {"{'allows_public': true}", false},
        {"{'deny': [{'host': 'a.test'}], " LISTS_A_TEST "}", false},
        {"{'deny': [{'host': '127.0.0.0/8'}], " LISTS_A_TEST "}", false},
    };
    for (size_t i = 0; i < COUNT(cases); i++) {
        int port;
        AUTO_FD listener = listen_on_loopback(&port);
        Egress *egress = egress_of("{" LISTS_A_TEST "}", "{}");
        AUTO(char) head = xformat("CONNECT a.test:%d HTTP/1.1\r\n\r\n", port);
        AUTO_FD client = client_of(egress, head);
        assert_receives(client, "HTTP/1.1 200 ");
        AUTO_FD server = accept(listener, NULL, NULL);
        AUTO(Spec) spec = spec_of(cases[i].policy);
        egress_apply(egress, spec);
        send(client, "more", 4, 0);
        assert_receives(server, cases[i].stays_open ? "more" : "");
        egress_close(egress);
    }
}

static void a_failure_is_an_answer_that_names_its_cause(void **state) {
    Egress *egress = egress_of("{" LISTS_A_TEST "}", "{}");
    int port;
    AUTO_FD listener = listen_on_loopback(&port);
    shutdown(listener, SHUT_RDWR);
    AUTO(char) closed = xformat("CONNECT a.test:%d HTTP/1.1\r\n\r\n", port);
    AUTO(char) endless = xformat("CONNECT a.test:1 HTTP/1.1\r\nX: %*s", REQUEST_HEAD_LIMIT, "");
    const char *const cases[][3] = {
        {"CONNECT b.test:22 HTTP/1.1\r\n\r\n", "HTTP/1.1 403 the connection to b.test:22"},
        {"CONNECT b.test:22 HTTP/1.1\r\n\r\n", "{allow: [\"b.test:22\"]}"},
        {closed, "HTTP/1.1 502 a.test:"},
        {closed, "Connection refused"},
        {endless, "HTTP/1.1 431 the request's head is longer than the limit"},
        {"CONNECT a.test:1 HT", "HTTP/1.1 400 the request ended before"},
    };
    for (size_t i = 0; i < COUNT(cases); i++) {
        AUTO_FD client = client_of(egress, cases[i][0]);
        shutdown(client, SHUT_WR);
        assert_receives(client, cases[i][1]);
    }
    RUN_UNTIL(!egress->client_count);
    egress_close(egress);
}

static void a_client_that_leaves_withdraws_its_question(void **state) {
    Egress *egress = egress_of("{'asks': true}", "{}");
    int client = client_of(egress, "CONNECT b.test:443 HTTP/1.1\r\n\r\n");
    RUN_UNTIL(question);
    close(client);
    RUN_UNTIL(!question && !egress->client_count);
    egress_close(egress);
}

static void clients_get_only_a_part_of_the_descriptors(void **state) {
    struct rlimit before;
    getrlimit(RLIMIT_NOFILE, &before);
    setrlimit(RLIMIT_NOFILE, &(struct rlimit){256, before.rlim_max});
    Egress *egress = egress_of("{}", "{}");
    int idle[16];
    for (size_t i = 0; i < COUNT(idle); i++)
        idle[i] = client_of(egress, "");
    AUTO_FD refused = client_of(egress, "CONNECT b.test:1 HTTP/1.1\r\n\r\n");
    assert_receives(refused, "HTTP/1.1 503 this agent's tools have 16 connections open");
    for (size_t i = 0; i < COUNT(idle); i++)
        close(idle[i]);
    RUN_UNTIL(!egress->client_count);
    AUTO_FD served = client_of(egress, "CONNECT b.test:1 HTTP/1.1\r\n\r\n");
    assert_receives(served, "HTTP/1.1 403 ");
    egress_close(egress);
    setrlimit(RLIMIT_NOFILE, &before);
}

static void clients_get_only_a_part_of_the_memory(void **state) {
    Egress *egress = egress_of("{}", "{}");
    memory_set_own_limit(3000 * MIB);
    egress->client_bytes = 1000 * MIB - TUNNEL_MOST_BYTES;
    AUTO_FD forwarded = client_of(egress, "GET http://b.test/ HTTP/1.1\r\n\r\n");
    assert_receives(forwarded, "all that its memory limit allows");
    int idle = client_of(egress, "");
    AUTO_FD refused = client_of(egress, "");
    assert_receives(refused, "1 connections open, which is all that its memory limit allows");
    close(idle);
    memory_set_own_limit(0);
    egress_close(egress);
}

UNIT_MAIN(TEST(a_pooled_connection_serves_only_its_own_route), TEST(heads_are_read_or_refused_by_cause),
          TEST(no_proxy_takes_the_usual_spellings), TEST(a_route_has_only_addresses_that_passed),
          TEST(the_password_of_a_proxy_is_known_as_it_is_sent),
          TEST(look_ups_of_one_name_share_an_answer_and_may_be_left),
          TEST(a_head_may_come_byte_by_byte_with_data_behind_it),
          TEST(a_new_spec_closes_only_what_it_no_longer_allows),
          TEST(a_failure_is_an_answer_that_names_its_cause),
          TEST(a_client_that_leaves_withdraws_its_question), TEST(clients_get_only_a_part_of_the_descriptors),
          TEST(clients_get_only_a_part_of_the_memory))
