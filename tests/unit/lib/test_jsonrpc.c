#include "lib/net/jsonrpc.h"
#include "lib/net/jsonrpc_frames.h"
#include "tests/unit/unit.h"

static void keep_frame(const char *text, size_t length, void *frames) {
    json_t *message = NULL;
    error_free(json_parse(text, length, &message));
    json_array_append_new(frames, message ?: json_string("noise"));
}

static void frames_survive_any_split(void **state) {
    uint64_t seed = 7;
    for (int round = 0; round < 400; round++) {
        FrameReader reader = {.framing = round % 2 ? FRAMING_LINES : FRAMING_HEADERS};
        AUTO(json_t) sent = json_pack("[s]", "noise");
        AUTO(json_t) got = json_array();
        AUTO_BUF bytes = {0};
        buf_puts(&bytes, "a banner\r\n\r\n");
        for (size_t count = random_below(&seed, 5); count; count--) {
            json_t *message =
                json_pack("{s:o}", "text", json_textf("é\r\n\r\n%*s", (int)random_below(&seed, 90), ""));
            if (reader.framing == FRAMING_HEADERS && count % 2)
                buf_puts(&bytes, "content-type: application/vscode-jsonrpc\r\n");
            frame_add(&bytes, reader.framing, message);
            json_array_append_new(sent, message);
        }
        for (size_t at = 0, size; at < bytes.length; at += size) {
            size = 1 + random_below(&seed, MIN(bytes.length - at, 70));
            assert_ok(frames_feed(&reader, bytes.data + at, size, keep_frame, got));
        }
        assert_true(json_equal(sent, got));
        frames_clear(&reader);
    }
}

static void a_huge_frame_is_refused_at_its_header(void **state) {
    FrameReader reader = {.framing = FRAMING_HEADERS};
    const char *head = "Content-Length: 99999999999\r\n\r\n{";
    assert_fails(frames_feed(&reader, head, strlen(head), keep_frame, NULL), "limit of 64");
    frames_clear(&reader);
}

/* Two ends, joined directly. */
typedef struct End {
    JsonRpc rpc;
    struct End *other;
    int sent;
} End;

static void pass_on(const json_t *message, const json_t *context, void *user) {
    End *end = user;
    end->sent++;
    AUTO(json_t) batch = json_pack("[s, O]", "junk", message);
    jsonrpc_receive(&end->other->rpc, end->sent % 2 ? message : batch, NULL);
}

static bool serve(const json_t *request, const json_t *context, void *user) {
    End *end = user;
    if (jstr_is(request, "method", "echo"))
        jsonrpc_reply(&end->rpc, request, NULL, json_incref(jget(request, "params")));
    else if (jstr_is(request, "method", "refuse"))
        jsonrpc_reply(&end->rpc, request, error_new(ERR_INVALID, "not like that"), NULL);
    else if (jstr_is(request, "method", "hang"))
        jsonrpc_reply_start(&end->rpc, request, NULL);
    else
        return false;
    return true;
}

static void notice(const char *method, const json_t *params, void *user) {
    jsonrpc_withdraw(&((End *)user)->rpc, jget(params, "id"));
}

static void abandon(const json_t *id, const char *method, void *user) {
    jsonrpc_notify(&((End *)user)->rpc, "cancel", json_pack("{s:O}", "id", id));
}

static void assert_number(Error *err, int number) {
    assert_int_equal(jsonrpc_error_number(err), number);
    error_free(err);
}

static void two_ends_converse(void **state) {
    static const JsonRpcHandlers handlers = {pass_on, serve, notice, abandon};
    End a = {0}, b = {.other = &a};
    a.other = &b;
    jsonrpc_init(&a.rpc, &handlers, &a);
    jsonrpc_init(&b.rpc, &handlers, &b);

    AUTO(json_t) result = NULL;
    assert_ok(
        AWAIT(&result, jsonrpc_request_start(&a.rpc, "echo", json_pack("{s:i}", "n", 5), NULL, AWAITED)));
    assert_int_equal(jint(result, "n"), 5);
    assert_number(AWAIT(NULL, jsonrpc_request_start(&b.rpc, "refuse", NULL, NULL, AWAITED)),
                  JSONRPC_BAD_PARAMS);
    assert_number(AWAIT(NULL, jsonrpc_request_start(&a.rpc, "other", NULL, NULL, AWAITED)),
                  JSONRPC_NO_METHOD);

    int answers = b.sent;
    Op *hung = jsonrpc_request_start(&a.rpc, "hang", NULL, NULL, AWAITED);
    assert_fails(AWAIT(NULL, op_limit(hung, 1, error_new(ERR_TIMEOUT, "too slow"))), "too slow");
    assert_true(TAILQ_EMPTY(&b.rpc.serving));

    hung = jsonrpc_request_start(&a.rpc, "hang", NULL, NULL, AWAITED);
    AUTO(Error) why = error_new(ERR_UNAVAILABLE, "gone");
    jsonrpc_reset(&b.rpc, why);
    jsonrpc_reset(&a.rpc, why);
    assert_fails(AWAIT(NULL, hung), "gone");
    assert_int_equal(b.sent, answers);
    loop_close();
}

UNIT_MAIN(TEST(frames_survive_any_split), TEST(a_huge_frame_is_refused_at_its_header),
          TEST(two_ends_converse))
