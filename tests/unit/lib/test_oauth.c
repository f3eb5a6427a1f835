#include "lib/base/redact.h"
#include "lib/oauth/challenge.h"
#include "lib/oauth/metadata.h"
#include "lib/oauth/token.h"
#include "tests/unit/unit.h"

#define PUBLIC "https://notes.test/v1/mcp"
#define LOCAL "http://localhost:8000/mcp"

static void test_challenges(void **state) {
    static const struct {
        const char *header, *parsed; /* error|resource_metadata|scope, or NULL without a Bearer challenge */
    } cases[] = {
        {NULL, NULL},
        {"Basic realm=\"Bearer scope=x\"", NULL},
        {"Bearer", "||"},
        {"bearer SCOPE = \"b  a b\" ,Error=x", "x||b a"},
        {"Bearer resource_metadata=https://a.test/m?x=1, scope=r", "|https://a.test/m?x=1|r"},
        {"Negotiate YWJj==, Basic scope=\"no\", Bearer scope=\"yes\", DPoP error=\"no\"", "||yes"},
        {"Bearer error_description=\"a \\\", scope=\\\"no\", scope=\"yes\"", "||yes"},
        {"Bearer scope=\"first\", scope=\"second\"", "||first"},
        {"Bearer scope=\"ok \033[2J caf\xc3\xa9\"", "||ok"},
        {"Bearer scope=\"never closed", "||"},
    };
    for (size_t i = 0; i < COUNT(cases); i++) {
        AUTO_CHALLENGE got = challenge_parse(cases[i].header);
        AUTO(char) parsed =
            xformat("%s|%s|%s", got.error ?: "", got.resource_metadata ?: "", got.scope ?: "");
        assert_int_equal(got.is_bearer, cases[i].parsed != NULL);
        assert_string_equal(parsed, cases[i].parsed ?: "||");
    }
}

static void test_urls_that_a_server_may_name(void **state) {
    static const struct {
        const char *url, *server;
        bool passes;
    } cases[] = {
        {"https://id.test/a?b=c", PUBLIC, true},
        {"HTTPS://ID.test:8443", PUBLIC, true},
        {"http://127.0.0.1:9/token", LOCAL, true},
        {"http://[::1]:9/token", LOCAL, true},
        {"http://127.0.0.1:9/token", PUBLIC, false},
        {"http://id.test/token", LOCAL, false},
        {"http://localhost.id.test/", LOCAL, false},
        {"javascript:alert(1)", LOCAL, false},
        {"--flag", LOCAL, false},
        {"https://id.test\\@10.0.0.1/", PUBLIC, false},
        {"https://id.test@other.test/", PUBLIC, false},
        {"https:///id.test", PUBLIC, false},
        {"https://id.test/a b", PUBLIC, false},
        {"https://id.test/#", PUBLIC, false},
        {"https://%31%30.0.0.1/", PUBLIC, false},
        {"https://", PUBLIC, false},
    };
    for (size_t i = 0; i < COUNT(cases); i++) {
        AUTO(Error) err = oauth_check_url(cases[i].url, cases[i].server);
        if (!err != cases[i].passes)
            fail_msg("%s", cases[i].url);
    }
}

static void test_a_resource_must_cover_the_server(void **state) {
    static const char good[] = PUBLIC " " PUBLIC "/ https://NOTES.test:443/v1 https://notes.test";
    static const char *const resources[] = {PUBLIC,
                                            (PUBLIC "/"),
                                            "https://NOTES.test:443/v1",
                                            "https://notes.test",
                                            (PUBLIC "/deeper"),
                                            "https://notes.test/v1/m",
                                            "https://notes.test:444/v1/mcp",
                                            "http://notes.test/v1/mcp",
                                            "https://other.test/v1/mcp",
                                            "urn:notes"};
    for (size_t i = 0; i < COUNT(resources); i++) {
        AUTO(json_t) json = json_pack("{s:s, s:[s]}", "resource", resources[i], "authorization_servers", "x");
        ResourceMetadata metadata = {0};
        AUTO(Error) err = resource_metadata_read(json, PUBLIC, &metadata);
        rows_clear(&resource_metadata_table, &metadata);
        if (!err != words_have(good, resources[i]))
            fail_msg("%s", resources[i]);
    }
}

static void test_an_issuer_must_be_itself_and_offer_pkce(void **state) {
    static const struct {
        const char *expected, *stated, *method, *complaint;
    } cases[] = {
        {"https://id.test/t", "https://id.test/t", "S256", NULL},
        {"https://id.test/", "https://id.test", "S256", NULL},
        {"https://id.test/t", "https://id.test/t/", "S256", "another issuer"},
        {"https://id.test", "https://id.test.other.test", "S256", "another issuer"},
        {"https://id.test", "https://ID.test", "S256", "another issuer"},
        {"https://id.test", "https://id.test", "plain", "PKCE"},
        {"https://id.test", "https://id.test", NULL, "PKCE"},
    };
    for (size_t i = 0; i < COUNT(cases); i++) {
        AUTO(json_t) json =
            json_pack("{s:s, s:s, s:s, s:[s*]}", "issuer", cases[i].stated, "authorization_endpoint",
                      "https://id.test/a", "token_endpoint", "https://id.test/t",
                      "code_challenge_methods_supported", cases[i].method);
        IssuerMetadata metadata = {0};
        Error *err = issuer_metadata_read(json, cases[i].expected, PUBLIC, &metadata);
        if (cases[i].complaint)
            assert_fails(err, cases[i].complaint);
        else
            assert_ok(err);
        rows_clear(&issuer_metadata_table, &metadata);
    }
}

static Error *take(Login *login, const char *reply) {
    AUTO(json_t) body = NULL;
    return json_parse(reply, strlen(reply), &body) ?: login_take_tokens(login, body, 1000);
}

static void test_token_replies(void **state) {
    AUTO_LOGIN login = {0};
    assert_ok(take(&login, "{\"access_token\":\"a\",\"refresh_token\":\"r\",\"expires_in\":\"3600\"}"));
    assert_true(login.expires_at_ms == 3601000 && login.refresh_at_ms == 3541000);
    assert_ok(take(&login, "{\"access_token\":\"b\",\"expires_in\":1e300}"));
    assert_true(text_is(login.refresh_token, "r") && !login.expires_at_ms && !login.refresh_at_ms);
    assert_fails(take(&login, "{\"access_token\":\"c\\r\\nHost: x\",\"refresh_token\":\"s\"}"), "no usable");
    assert_true(text_is(login.access_token, "b") && text_is(login.refresh_token, "s"));
    assert_fails(take(&login, "{\"access_token\":\"d\",\"token_type\":\"DPoP\"}"),
                 "\"DPoP\" are not supported");
}

static void test_copies_in_any_order_leave_the_latest(void **state) {
    uint64_t seed = 1;
    for (int round = 0; round < 100; round++) {
        AUTO_LOGINS logins = {0};
        int64_t latest = 0;
        for (size_t i = 0, count = 1 + random_below(&seed, 8); i < count; i++) {
            Login copy = {.url = PUBLIC, .id = "one", .generation = (int64_t)random_below(&seed, 10)};
            latest = MAX(latest, copy.generation);
            logins_put(&logins, &copy);
        }
        assert_true(logins.all.count == 1 && logins_find(&logins, PUBLIC)->generation == latest);
        logins_put(&logins, &(Login){.url = PUBLIC, .id = "two"});
        assert_string_equal(logins_find(&logins, PUBLIC)->id, "two");
    }
}

static void test_only_its_own_swarm_opens_the_sign_ins(void **state) {
    AUTO_LOGINS logins = {0};
    AUTO_LOGINS opened = {0};
    logins_put(&logins, &(Login){.url = PUBLIC, .id = "one", .refresh_token = "r"});
    AUTO(char) sealed = logins_seal(&logins, "ours");
    assert_fails(logins_unseal(sealed, "theirs", &opened), "another swarm");
    assert_fails(logins_unseal("?", "ours", &opened), "damaged");
    assert_ok(logins_unseal(sealed, "ours", &opened));
    assert_string_equal(logins_find(&opened, PUBLIC)->refresh_token, "r");
}

static void test_only_the_latest_tokens_stay_among_the_secrets(void **state) {
    redact_add_rotating("other", "another-server-token");
    for (int i = 100; i < 200; i++) {
        AUTO(char) token = xformat("access-token-%d", i);
        redact_add_rotating(PUBLIC, token);
    }
    assert_string_equal(oauth_quote("access-token-100 access-token-190 another-server-token").text,
                        "access-token-100 " REDACTED " " REDACTED);
    redact_clear();
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_challenges),
        cmocka_unit_test(test_urls_that_a_server_may_name),
        cmocka_unit_test(test_a_resource_must_cover_the_server),
        cmocka_unit_test(test_an_issuer_must_be_itself_and_offer_pkce),
        cmocka_unit_test(test_token_replies),
        cmocka_unit_test(test_copies_in_any_order_leave_the_latest),
        cmocka_unit_test(test_only_its_own_swarm_opens_the_sign_ins),
        cmocka_unit_test(test_only_the_latest_tokens_stay_among_the_secrets),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
