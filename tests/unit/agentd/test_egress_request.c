/* What a server gets of a tool's request. */
#include <sys/stat.h>

#include "agentd/egress/authority.h"
#include "agentd/egress/forward_head.h"
#include "lib/base/file.h"
#include "tests/unit/unit.h"

#define KEY PLACEHOLDER_PREFIX "00000000000000000000000000000001"
#define MIRROR PLACEHOLDER_PREFIX "00000000000000000000000000000002"
/* "u:" and KEY, or the secret. */
#define BASIC_KEY "dTpzd2FybWN0bF9wbGFjZWhvbGRlcl8wMDAwMDAwMDAwMDAwMDAwMDAwMDAwMDAwMDAwMDAwMQ=="
#define BASIC_SECRET "dTp0aGUtcmVhbC1zZWNyZXQ="

static EgressRule key_hosts[] = {{.host = "api.test"}, {.host = "localhost", .port = 81}};
static EgressRule mirror_hosts[] = {{.host = "mirror.test"}};
static Credential credentials[] = {
    {.variable = "KEY", .value = "the-real-secret", .placeholder = KEY, .hosts = {key_hosts, 2}},
    {.variable = "pip.conf",
     .value = "pw",
     .placeholder = MIRROR,
     .hosts = {mirror_hosts, 1},
     .is_mirror = true},
};
static const EgressPolicy policy = {.credentials = {credentials, COUNT(credentials)}};

/* `connected_to` is a host to which the client speaks TLS, or NULL. Gives the request as it is sent on, or
 * the refusal. */
static char *forwarded(const char *connected_to, const char *request, Mask *mask) {
    AUTO(char) text = xstrdup(request);
    char *rest = text;
    const char *method = strsep(&rest, " "), *target = strsep(&rest, "\n");
    __attribute__((cleanup(forward_head_clear))) ForwardHead head = {.is_tls = connected_to};
    if (connected_to)
        assert_ok(destination_parse(connected_to, HTTPS_PORT, &head.destination));
    for (char *value; (value = strsep(&rest, "\n"));) {
        const char *name = strsep(&value, ":");
        headers_add(&head.headers, name, value);
    }
    AUTO(Error) err = forward_head_parse(&head, method, target) ?: forward_head_swap(&head, &policy, mask);
    if (err)
        return xformat("refused: %s", err->message);
    Buf out = {0};
    buf_printf(&out, "%s %s", destination_text(&head.destination).text, head.path);
    EACH_OF(head.headers, header)
        buf_printf(&out, "\n%s: %s", header->name, header->value);
    return buf_take(&out);
}

static const struct {
    const char *connected_to, *request, *expected;
} cases[] = {
    {NULL, "GET http://A.test./a/../%2f?b=%00", "a.test:80 /a/../%2f?b=%00\nHost: a.test"},
    {NULL, "GET HTTP://[::1]:81?q", "[::1]:81 /?q\nHost: [::1]:81"},
    {NULL, "GET http://a.test/\nHost: A.test:80\nX: 1\nX:\nx: 2",
     "a.test:80 /\nHost: A.test:80\nX: 1\nX: \nx: 2"},
    {NULL, "GET http://a.test/\nConnection: x, Host\nX: 1\nProxy-Authorization: p\nUpgrade: h2c\nTE: gzip",
     "a.test:80 /\nHost: a.test"},
    {"api.test", "OPTIONS *", "api.test:443 *\nHost: api.test"},

    {"api.test", "GET /\nAuthorization: Bearer " KEY "\nX-Key: " KEY "," KEY,
     "api.test:443 /\nAuthorization: Bearer the-real-secret\nX-Key: the-real-secret,the-real-secret\nHost: "
     "api.test"},
    {"api.test", "GET /\nAuthorization: basic  " BASIC_KEY,
     "api.test:443 /\nAuthorization: basic  " BASIC_SECRET "\nHost: api.test"},
    {NULL, "GET https://api.test/\nK: " KEY, "api.test:443 /\nK: the-real-secret\nHost: api.test"},
    {NULL, "GET http://127.0.0.1:81/\nK: " KEY, "127.0.0.1:81 /\nK: the-real-secret\nHost: 127.0.0.1:81"},
    {"api.test", "GET /\nHost: other.test\nK: " KEY, "api.test:443 /\nK: the-real-secret\nHost: api.test"},
    {"api.test", "GET /" KEY "\nUser-Agent: " KEY "\nK: " MIRROR,
     "api.test:443 /" KEY "\nUser-Agent: " KEY "\nK: " MIRROR "\nHost: api.test"},
    {NULL, "GET https://other.test/\nHost: api.test\nK: " KEY,
     "other.test:443 /\nK: " KEY "\nHost: other.test"},
    {NULL, "GET http://localhost:82/\nK: " KEY, "localhost:82 /\nK: " KEY "\nHost: localhost:82"},
    {"mirror.test", "POST /a/git-upload-pack\nK: " MIRROR,
     "mirror.test:443 /a/git-upload-pack\nK: pw\nHost: mirror.test"},

    {NULL, "GET http://api.test/\nK: " KEY,
     "refused: the credential KEY is not sent to api.test over plain HTTP"},
    {"api.test", "TRACE /\nK: " KEY, "refused: the credential KEY is not sent with TRACE"},
    {"mirror.test", "PUT /a\nK: " MIRROR, "refused: the password from pip.conf is only for downloads"},
    {"mirror.test", "POST /upload?/git-upload-pack\nK: " MIRROR,
     "refused: the password from pip.conf is only"},
    {"mirror.test", "GET /a\nX-HTTP-Method-Override: DELETE\nK: " MIRROR,
     "refused: the password from pip.conf is only"},
    {"api.test", "GET https://other.test/", "refused: the URL names another server"},
    {"api.test", "GET http://api.test:443/", "refused: the URL names another server"},
    {NULL, "GET /", "refused: a request to the proxy must name"},
    {NULL, "GET ftp://a.test/", "refused: a request to the proxy must name"},
    {NULL, "GET http://api.test@other.test/", "refused: the URL holds a user name"},
    {NULL, "GET http:///", "refused: the URL's host"},
    {NULL, "GET http://a.test/a b", "refused: the URL holds a space"},
    {NULL, "CONNECT a.test:443", "refused: CONNECT must be the first"},
    {NULL, "GET http://a.test/\nA : 1", "refused: a header has a bad name"},
    {NULL, "GET http://a.test/\nA: 1\rB: 2", "refused: a header has a bad name"},
    {NULL, "GET http://a.test/\nUpgrade: websocket", "refused: the proxy does not upgrade"},
    {NULL, "PUT http://a.test/\nContent-Length: 1\nContent-Length: 2", "refused: the Content-Length"},
    {NULL, "PUT http://a.test/\nContent-Length: 1\nTransfer-Encoding: chunked",
     "refused: a Transfer-Encoding"},
    {NULL, "PUT http://a.test/\nTransfer-Encoding: gzip", "refused: a Transfer-Encoding"},
};

static void requests_are_sent_on_or_refused(void **state) {
    for (size_t i = 0; i < COUNT(cases); i++) {
        Mask mask = {0};
        AUTO(char) found = forwarded(cases[i].connected_to, cases[i].request, &mask);
        mask_clear(&mask);
        if (!text_after(cases[i].expected, "refused") || !text_after(found, cases[i].expected))
            assert_string_equal(found, cases[i].expected);
    }
}

static void a_short_secret_is_masked_only_as_it_was_sent(void **state) {
    Mask mask = {0};
    free(forwarded("mirror.test", "GET /\nAuthorization: Bearer " MIRROR, &mask));
    char reply[] = "pwd, for Bearer pw";
    mask_text(&mask, reply);
    mask_clear(&mask);
    assert_string_equal(reply, "pwd, for *********");
}

static void a_client_is_known_by_its_first_bytes(void **state) {
    static const char *const starts[][4] = {
        [CLIENT_SPEAKS_OTHER] = {"SSH-2.0-OpenSSH", "PRI * HTTP/2.0", "GET key\r\n", ""},
        [CLIENT_SPEAKS_HTTP] = {"GET / HTTP/1.1", "PROPFIND http://a", "OPTIONS * HTTP", "PO"},
        [CLIENT_SPEAKS_TLS] = {"\x16\x03\x01", "\x16"},
    };
    for (size_t protocol = 0; protocol < COUNT(starts); protocol++)
        for (size_t i = 0; i < COUNT(starts[0]) && starts[protocol][i]; i++)
            assert_int_equal(client_protocol_of(starts[protocol][i], strlen(starts[protocol][i])), protocol);
}

static char *certificate_in(const char *dir) {
    Authority *authority = authority_open(dir);
    const KeyPair *issued = NULL;
    for (int i = 0; i < 40; i++) {
        AUTO(char) host = xformat(i % 2 ? "%d.test" : "fd00::%d", i);
        assert_ok(authority_issue(authority, host, &issued) ?: certificate_check(issued));
    }
    char *certificate = xstrdup(authority_certificate(authority));
    authority_free(authority);
    return certificate;
}

static void the_authority_lasts_unless_its_file_is_damaged(void **state) {
    char dir[] = "/tmp/authority-XXXXXX";
    AUTO(char) path = path_join(mkdtemp(dir), EGRESS_AUTHORITY_NAME);
    AUTO(char) first = certificate_in(dir);
    AUTO(char) second = certificate_in(dir);
    assert_string_equal(first, second);
    struct stat file;
    assert_true(stat(path, &file) == 0 && (file.st_mode & 0777) == 0600);
    assert_ok(file_write(path, "{}", 2, 0600));
    AUTO(char) third = certificate_in(dir);
    assert_string_not_equal(first, third);
    assert_ok(dir_remove(dir));
}

UNIT_MAIN(TEST(requests_are_sent_on_or_refused), TEST(a_short_secret_is_masked_only_as_it_was_sent),
          TEST(a_client_is_known_by_its_first_bytes), TEST(the_authority_lasts_unless_its_file_is_damaged))
