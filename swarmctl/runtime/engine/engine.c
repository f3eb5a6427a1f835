/* Invariant: once a call that changes something has been sent, a cancel waits for its reply, for up to
 * SEE_THROUGH_MS. Otherwise the engine could create a container after the clean-up has looked for it. */
#include "swarmctl/runtime/engine/engine.h"

#include <limits.h>
#include <stdio.h>

#include "swarmctl/runtime/engine/config.h"

/* Minor versions of API 1. No one version is spoken by every engine in use. */
enum { OLDEST_API = 41, NEWEST_API = 44 };
enum { PING_TIMEOUT_MS = 5000, CALL_TIMEOUT_MS = 180000, SEE_THROUGH_MS = 20000 };

#define WITHOUT_ENGINE "or use --runtime process"

static struct {
    char socket[PATH_MAX];
    long api; /* 0 until the engine has answered */
} engine;

typedef struct {
    Op op;
    EngineCall call;
    char *path;
    Buf body;
    bool must_end; /* it has been sent, and changes something */
    Timer deadline;
} Call;

static Error *unreachable(Error *err) {
    if (access(engine.socket, W_OK) < 0) {
        error_free(err);
        err = error_errno("cannot connect");
    }
    err = error_wrap(err, "the Docker engine at %s", engine.socket);
    err = error_remedy(
        err, error_is(err, ERR_FORBIDDEN)
                 ? "join the docker group (sudo usermod -aG docker $USER) and log in again, " WITHOUT_ENGINE
                 : "start Docker (sudo systemctl start docker), set DOCKER_HOST, " WITHOUT_ENGINE);
    err->kind = ERR_UNAVAILABLE;
    return error_code(err, "no_engine");
}

static Error *read_reply(const Call *call, const json_t *response, json_t **out) {
    int64_t status = jint(response, "status");
    const json_t *body = jget(response, "body");
    if (status == 304 || (status == 404 && call->call.absent_ok))
        return NULL;
    Error *err = http_error(response);
    if (!err && json_string_length(body))
        err = json_parse(json_string_value(body), json_string_length(body), out);
    if (error_is(err, ERR_INVALID))
        err->kind = ERR_FAILED; /* the engine's 400 is no fault in the user's command */
    return err;
}

static void replied(Error *err, json_t *result, void *user) {
    Call *call = user;
    AUTO(json_t) response = result;
    json_t *value = json_null();
    if (error_is(err, ERR_UNAVAILABLE) || error_is(err, ERR_TIMEOUT))
        err = unreachable(err);
    err = err ?: read_reply(call, response, &value);
    op_finish(&call->op, err, err ? NULL : value);
}

static Error *data_arrived(const char *data, size_t length, void *user) {
    Call *call = user;
    return op_stopped(&call->op) ? NULL : call->call.http.on_data(data, length, call->op.then.user);
}

static void send_call(Call *call) {
    AUTO(char) url = xformat("http://docker/v1.%ld%s", engine.api, call->path);
    HttpRequest request = call->call.http;
    request.url = url;
    request.unix_socket = engine.socket;
    request.reach = REACH_SWARM;
    request.timeout_ms = call->call.slow ? 0 : CALL_TIMEOUT_MS;
    request.on_data = request.on_data ? data_arrived : NULL;
    call->must_end = request.method && !call->call.slow;
    http_start(&request, THEN(call, replied));
}

static Error *agree_on_version(const json_t *response) {
    const char *version = jstr_or(jget(response, "headers"), "api-version", "");
    long minor = strtol(text_after(version, "1.") ?: "0", NULL, 10);
    if (!minor)
        return unreachable(http_error(response) ?: error_new(ERR_FAILED, "it does not speak the Engine API"));
    if (minor < OLDEST_API)
        return error_remedy(error_new(ERR_FAILED,
                                      "the Docker engine speaks API %s, and 1.%d or later is needed", version,
                                      OLDEST_API),
                            "upgrade to Docker 20.10 or later, " WITHOUT_ENGINE);
    engine.api = MIN(minor, NEWEST_API);
    return NULL;
}

static void pinged(Error *err, json_t *result, void *user) {
    Call *call = user;
    AUTO(json_t) response = result;
    err = err ? unreachable(err) : agree_on_version(response);
    if (err)
        op_finish(&call->op, err, NULL);
    else if (!op_stopped(&call->op))
        send_call(call);
}

static void ping(Call *call) {
    AUTO(char) socket = NULL;
    Error *err = docker_config_socket(&socket);
    if (err) {
        err->kind = ERR_UNAVAILABLE;
        op_finish(&call->op, error_code(err, "no_engine"), NULL);
        return;
    }
    snprintf(engine.socket, sizeof engine.socket, "%s", socket);
    HttpRequest request = {.url = "http://docker/_ping",
                           .unix_socket = engine.socket,
                           .reach = REACH_SWARM,
                           .timeout_ms = PING_TIMEOUT_MS};
    http_start(&request, THEN(call, pinged));
}

static void give_up(void *self) {
    Call *call = self;
    op_finish(&call->op, error_copy(call->op.cancelled), NULL);
}

static void call_cancel(void *self) {
    Call *call = self;
    if (call->must_end)
        timer_set(&call->deadline, SEE_THROUGH_MS, give_up, call);
    else
        give_up(call);
}

static void call_clear(void *self) {
    Call *call = self;
    timer_clear(&call->deadline);
    free(call->path);
    buf_clear(&call->body);
    json_decref((json_t *)call->call.http.json);
    json_decref((json_t *)call->call.http.headers);
}

Op *engine_start(const EngineCall *wanted, Then then, const char *path, ...) {
    static const OpType type = {.size = sizeof(Call), .clear = call_clear, .cancel = call_cancel};
    Call *call = op_new(&type, then);
    call->call = *wanted;
    json_share(wanted->http.json);
    json_share(wanted->http.headers);
    if (wanted->http.body) {
        call->body = *wanted->http.body;
        *wanted->http.body = (Buf){0};
        call->call.http.body = &call->body;
    }
    va_list args;
    va_start(args, path);
    call->path = xvformat(path, args);
    va_end(args);
    if (!op_stopped(&call->op))
        (engine.api ? send_call : ping)(call);
    return &call->op;
}

const char *engine_socket(void) {
    return engine.socket;
}
