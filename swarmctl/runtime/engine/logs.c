/* The engine ends a stream when its container stops, so following a log means asking again. Each new stream
 * starts just after the time of the last frame that was read, so no line is repeated. */
#include "swarmctl/runtime/engine/logs.h"

#include "swarmctl/runtime/engine/engine.h"
#include "swarmctl/runtime/engine/log_frames.h"
#include "swarmctl/runtime/engine/names.h"

/* An agent that `up` replaces has no container for a moment. */
enum { LOOK_AGAIN_MS = 250, LOOKS_UNTIL_GONE = 12, WATCH_MS = 1000 };

typedef struct {
    Op op;
    LogRequest request;
    char *swarm, *agent;
    const char *kind, *role;
    LogSourceList *list;
    Op *stream;
    char *source; /* the id of what `stream` is from */
    LogFrames frames;
    int64_t began_ns;
    bool resuming, was_exited;
    int misses;
} Log;

static OpDone look, listed, watch;

static Error *data_arrived(const char *data, size_t length, void *user) {
    Log *log = user;
    return log_frames_feed(&log->frames, data, length, log->request.on_line, log->op.then.user);
}

/* Following carries on through an engine's restart, and a container's removal in mid-call. */
static void look_again(Log *log, Error *err) {
    bool is_transient = error_is(err, ERR_NOT_FOUND) || error_is(err, ERR_CONFLICT) ||
                        (log->resuming && error_is(err, ERR_UNAVAILABLE));
    if (!log->request.follow || (err && !is_transient) || log->misses >= LOOKS_UNTIL_GONE) {
        op_finish(&log->op, err, NULL);
        return;
    }
    error_free(err);
    op_sleep(LOOK_AGAIN_MS, THEN(log, look));
}

static void stream_ended(Error *err, json_t *result, void *user) {
    Log *log = user;
    json_decref(result);
    log->stream = NULL;
    if (!op_stopped(&log->op))
        log_frames_end(&log->frames, log->request.on_line, log->op.then.user);
    log->resuming = true;
    look_again(log, err);
}

static void stream(Log *log, const char *id) {
    const LogRequest *request = &log->request;
    int64_t since = request->since_ms * 1000000;
    if (log->frames.latest_ns)
        since = log->frames.latest_ns + 1;
    else if (log->resuming && request->tail == 0)
        since = MAX(since, log->began_ns);
    AUTO(char) tail =
        log->resuming || request->tail < 0 ? xstrdup("all") : xformat("%lld", (long long)request->tail);
    free(log->source);
    log->source = xstrdup(id);
    log->stream = engine_start(
        &(EngineCall){.http.on_data = data_arrived, .slow = true}, THEN(log, stream_ended),
        "/%s/%s/logs?stdout=1&stderr=1&timestamps=1&follow=%d&tail=%s&since=%lld.%09lld", log->kind, id,
        request->follow, tail, (long long)(since / 1000000000), (long long)(since % 1000000000));
}

static void listed(Error *err, json_t *result, void *user) {
    Log *log = user;
    AUTO(json_t) containers = result;
    const json_t *container = json_array_get(containers, 0);
    bool exited = jstr_is(container, "State", "exited"), unchanged = exited && log->was_exited;
    log->was_exited = exited;
    log->misses = err || container ? 0 : log->misses + 1;
    if (container && !unchanged)
        stream(log, jstr(container, "Id") ?: jstr(container, "ID"));
    else
        look_again(log, err);
}

static void look(Error *err, json_t *result, void *user) {
    Log *log = user;
    if (err)
        op_finish(&log->op, err, NULL);
    else
        log->list(log->swarm, log->agent, log->role, THEN(log, listed));
}

/* A service's stream stays open when the service is removed. */
static void watched(Error *err, json_t *result, void *user) {
    Log *log = user;
    AUTO(json_t) services = result;
    if (!err && log->stream && !jstr_is(json_array_get(services, 0), "ID", log->source))
        op_cancel_with(log->stream, error_new(ERR_NOT_FOUND, "its service has been removed"));
    error_free(err);
    if (!op_stopped(&log->op))
        op_sleep(WATCH_MS, THEN(log, watch));
}

static void watch(Error *err, json_t *result, void *user) {
    Log *log = user;
    if (!err)
        log->list(log->swarm, log->agent, log->role, THEN(log, watched));
    error_free(err);
}

static void log_clear(void *self) {
    Log *log = self;
    free(log->swarm);
    free(log->agent);
    free(log->source);
    log_frames_clear(&log->frames);
}

Op *engine_logs_start(const LogRequest *request, const char *kind, LogSourceList *list, Then then) {
    static const OpType type = {.size = sizeof(Log), .clear = log_clear};
    Log *log = op_new(&type, then);
    log->request = *request;
    log->kind = kind;
    log->role = request->of_tools ? ROLE_TOOLS : ROLE_AGENT;
    log->list = list;
    log->swarm = xstrdup(request->swarm);
    log->agent = xstrdup(request->agent);
    log->began_ns = clock_unix_ms() * 1000000;
    look(NULL, NULL, log);
    if (request->follow && text_is(kind, "services"))
        watch(NULL, NULL, log);
    return &log->op;
}
