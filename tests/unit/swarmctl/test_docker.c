#include <arpa/inet.h>

#include "lib/net/proxy_variables.h"
#include "swarmctl/runtime/engine/image.h"
#include "swarmctl/runtime/engine/log_frames.h"
#include "swarmctl/runtime/engine/names.h"
#include "swarmctl/runtime/runtime.h"
#include "swarmctl/sandbox/sandbox.h"
#include "tests/unit/unit.h"

static void add_frame(Buf *wire, char stream, int nanosecond, const char *text) {
    AUTO(char) payload = xformat("2026-01-02T03:04:05.%09dZ %s", nanosecond, text);
    uint32_t size = htonl((uint32_t)strlen(payload));
    buf_add(wire, (char[]){stream, 0, 0, 0}, 4);
    buf_add(wire, &size, sizeof size);
    buf_puts(wire, payload);
}

static void keep_line(const char *line, size_t length, void *lines) {
    buf_printf(lines, "<%.*s>", (int)length, line);
}

static void log_lines_are_the_same_however_the_bytes_are_split(void **state) {
    AUTO_BUF wire = {0};
    add_frame(&wire, 2, 1, "one two\n");
    add_frame(&wire, 2, 2, "a long ");
    add_frame(&wire, 1, 7, "between\n");
    add_frame(&wire, 2, 3, "line\n");
    add_frame(&wire, 2, 4, "\n");
    add_frame(&wire, 1, 5, "cut off");
    for (uint64_t round = 0; round < 300; round++) {
        uint64_t seed = round;
        LogFrames frames = {0};
        AUTO_BUF lines = {0};
        for (size_t at = 0, step; at < wire.length; at += step) {
            step = 1 + random_below(&seed, MIN(wire.length - at, round + 1));
            assert_ok(log_frames_feed(&frames, wire.data + at, step, keep_line, &lines));
        }
        log_frames_end(&frames, keep_line, &lines);
        assert_string_equal(lines.data, "<one two><between><a long line><><cut off>");
        assert_int_equal(frames.latest_ns, 1767323045000000007);
    }
}

static void a_broken_log_stream_is_an_error(void **state) {
    LogFrames frames = {0};
    assert_fails(log_frames_feed(&frames, "\1\0\0\0\xff\xff\xff\xff", 8, keep_line, NULL), "malformed");
    log_frames_clear(&frames);
    assert_fails(log_frames_feed(&frames, "\3\0\0\0\0\0\0\4oops", 12, keep_line, NULL), "oops");
    log_frames_clear(&frames);
}

static void times_keep_their_fraction_and_zone(void **state) {
    assert_int_equal(engine_time_ns("2026-01-02T03:04:05.25Z"), 1767323045250000000);
    assert_int_equal(engine_time_ns("2026-01-02T05:04:05+02:00"), 1767323045000000000);
    assert_int_equal(engine_time_ns("0001-01-01T00:00:00Z"), 0);
}

static void references_are_split_as_docker_splits_them(void **state) {
    static const char *const cases[][4] = {
        {"python", "docker.io", "python", "latest"},
        {"python:3.12-slim", "docker.io", "python", "3.12-slim"},
        {"team/tool:1", "docker.io", "team/tool", "1"},
        {"index.docker.io/team/tool", "docker.io", "index.docker.io/team/tool", "latest"},
        {"localhost/tool", "localhost", "localhost/tool", "latest"},
        {"box:5000/a/b", "box:5000", "box:5000/a/b", "latest"},
        {"example.com/a:1@sha256:ab", "example.com", "example.com/a", "sha256:ab"},
    };
    for (size_t i = 0; i < COUNT(cases); i++) {
        AUTO_REFERENCE parts = {0};
        assert_ok(image_reference_parse(cases[i][0], &parts));
        assert_string_equal(parts.registry, cases[i][1]);
        assert_string_equal(parts.repository, cases[i][2]);
        assert_string_equal(parts.tag, cases[i][3]);
    }
    static const char *const bad[] = {"", "a/../../containers/b", "a?b", "a b", "/a"};
    for (size_t i = 0; i < COUNT(bad); i++)
        assert_fails(image_reference_parse(bad[i], &(ImageReference){0}), "not the name of an image");
}

static void names_neither_collide_nor_leave_one_label(void **state) {
    AUTO(char) first = name_of_part("a-b", "c", "journal");
    AUTO(char) second = name_of_part("a", "b-c", "journal");
    assert_string_not_equal(first, second);
    AUTO(char) alias = name_in_dns("Fact_Checker.with-a-name-that-is-as-long-as-the-limit-allows-it");
    assert_in_range(strlen(alias), 1, 63);
    assert_int_equal(strspn(alias, "abcdefghijklmnopqrstuvwxyz0123456789-"), strlen(alias));
}

static void the_user_is_root_where_the_engine_maps_them(void **state) {
    AUTO(json_t) info = json_pack("{s:[s], s:s}", "SecurityOptions", "name=rootless", "Name", "elsewhere");
    EngineFacts facts = engine_facts_of(info);
    assert_string_equal(facts.tool_user, "0:0");
    assert_true(facts.is_rootless);
    assert_false(facts.is_local);
}

static void an_image_gets_none_of_this_machines_paths(void **state) {
    Tools *tools = xalloc(sizeof *tools);
    tools->env = json_pack("{s:s, s:s, s:s}", "PATH", "/home/me/bin", "SSL_CERT_FILE", "/home/me/ca.pem",
                           "OURS", "kept");
    *LIST_ADD(tools->mounts) = (Mount){.target = xstrdup("/home/me/bin"), .is_toolchain = true};
    *LIST_ADD(tools->mounts) = (Mount){.target = xstrdup("/project")};
    sandbox_drop_toolchains(tools);
    AUTO(char) env = json_compact(tools->env);
    assert_string_equal(env, "{\"OURS\":\"kept\"}");
    assert_int_equal(tools->mounts.count, 1);
    assert_string_equal(tools->mounts.items[0].target, "/project");
    tools_free(tools);
}

static void a_proxy_on_loopback_is_kept_from_containers(void **state) {
    static const char *const local[] = {"http://localhost:3128", "127.0.0.1:3128", "socks5h://[::1]:1080"};
    setenv("no_proxy", "localhost", true);
    setenv("https_proxy", "proxy.example.com:3128", true);
    for (size_t i = 0; i < COUNT(local); i++) {
        setenv("http_proxy", local[i], true);
        AUTO(json_t) apart = proxy_variables(false);
        AUTO(json_t) shared = proxy_variables(true);
        assert_true(!jget(apart, "http_proxy") && jget(apart, "https_proxy") && jget(apart, "no_proxy"));
        assert_string_equal(jstr(shared, "http_proxy"), local[i]);
    }
}

UNIT_MAIN(TEST(an_image_gets_none_of_this_machines_paths), TEST(a_proxy_on_loopback_is_kept_from_containers),
          TEST(log_lines_are_the_same_however_the_bytes_are_split), TEST(a_broken_log_stream_is_an_error),
          TEST(times_keep_their_fraction_and_zone), TEST(references_are_split_as_docker_splits_them),
          TEST(names_neither_collide_nor_leave_one_label), TEST(the_user_is_root_where_the_engine_maps_them))
