/* The connection to one child: posts the handoff, relays its events, and re-attaches until it has ended. */
#include "agentd/run/budget.h"
#include "agentd/run/child.h"
#include "agentd/run/events.h"
#include "agentd/run/live_text.h"
#include "lib/base/log.h"
#include "lib/net/http_client.h"
#include "lib/net/url.h"

enum {
    DEFAULT_RECONNECT_TIMEOUT_MS = 60000,
    SILENCE_MS = 50000, /* three missed heartbeats */
    CALL_TIMEOUT_MS = 5000,
    STOP_WAIT_MS = 600,
    FIRST_RETRY_MS = 20,
    LAST_RETRY_MS = 500,
    LAST_CANCEL_RETRY_MS = 3000,
};

typedef struct Link {
    Op op;
    Run *run;
    Child *child;
    Op *stream, *call, *pause;
    char *cursor;
    bool was_posted, is_attached, cancel_sent;
    uint64_t down_since_ms, retry_ms;
    Timer stop_wait;
    json_t *asked; /* the child's request for an allowance */
    size_t asked_at;
} Link;

/* The newest address and token, or those that the run began with if the peer has been revoked since. */
static const json_t *peer_of(const Link *link) {
    return jget(jget(config_current()->spec, "peers"), link->child->agent)
               ?: jget(jget(link->run->config->spec, "peers"), link->child->agent);
}

static Op *post(Link *link, const char *path, HttpRequest request, OpDone *done) {
    const json_t *peer = peer_of(link);
    if (!peer)
        return op_return(error_new(ERR_NOT_FOUND, "it is no longer in the swarm"), NULL, THEN(link, done));
    AUTO(char) url = url_join(jstr(peer, "url"), path);
    request.method = "POST";
    request.url = url;
    request.bearer = jstr(peer, "token");
    request.reach = REACH_SWARM;
    return http_json_start(&request, THEN(link, done));
}

static void post_to_run(Link *link, const char *action, const json_t *body, OpDone *done) {
    AUTO(char) path = xformat("/runs/%s/%s", link->child->trace_id, action);
    link->call = post(link, path, (HttpRequest){.json = body, .timeout_ms = CALL_TIMEOUT_MS}, done);
}

static bool may_pass(const Error *err) {
    return error_is(err, ERR_UNAVAILABLE) || error_is(err, ERR_TIMEOUT) || error_is(err, ERR_STORAGE) ||
           error_is(err, ERR_BUSY) || error_is(err, ERR_CANCELLED);
}

static void paused(Error *err, json_t *nothing, void *user) {
    Link *link = user;
    error_free(err);
    link->pause = NULL;
    run_changed(link->run);
}

static void pause_before_retry(Link *link, uint64_t longest_ms) {
    link->retry_ms = MIN(MAX(link->retry_ms * 2, FIRST_RETRY_MS), longest_ms);
    link->pause = link->pause ?: op_sleep(link->retry_ms, THEN(link, paused));
}

/* Takes `event`. */
static void relay(Link *link, json_t *event) {
    /* Without the part on open messages: after our own crash we would need them from their start. */
    run_append(link->run, RECORD("relay", "s:s, s:s#, s:o", "child", link->child->trace_id, "cursor",
                                 link->cursor, (int)strcspn(link->cursor, "~"), "event", event));
}

static void relay_text(Link *link, const json_t *event, const char *part) {
    const char *id = jstr_or(event, "messageId", "");
    LiveText *live = live_text_find(link->run, id);
    if (!live && text_is(part, "START")) {
        live_text_open(link->run, link->child, id, jstr(event, "agent"), jstr(event, "trace_id"));
    } else if (live && text_is(part, "CONTENT")) {
        live_text_add(link->run, live, jstr_or(event, "delta", ""), json_string_length(jget(event, "delta")));
    } else if (live && text_is(part, "END")) {
        live_text_finish(live);
        json_t *fields = json_pack("{s:s, s:o, s:O*}", "messageId", id, "text",
                                   json_textn(buf_text(&live->text), live->text.length), "timestamp",
                                   jget(event, "timestamp"));
        relay(link, event_new("MESSAGE", live->agent, live->trace_id, fields));
        live_text_close(link->run, live);
    }
}

static void take_event(Link *link, json_t *event) {
    const char *type = jstr(event, "type"), *name = text_is(type, "CUSTOM") ? jstr(event, "name") : NULL;
    const char *part = text_after(type, "TEXT_MESSAGE_") ?: text_after(type, "REASONING_MESSAGE_");
    bool is_last = text_is(type, "RUN_FINISHED") || text_is(type, "RUN_ERROR");
    if (part) {
        relay_text(link, event, part);
    } else if (text_is(name, "discard")) {
        LiveText *live = live_text_find(link->run, jstr(jget(event, "value"), "messageId"));
        if (live)
            live_text_close(link->run, live);
    } else if (text_is(name, "allowance")) {
        json_decref(link->asked);
        link->asked = json_incref(jget(event, "value"));
        link->asked_at = json_array_size(link->run->state.records);
        run_changed(link->run);
    } else if (is_last && jstr_is(event, "trace_id", link->child->trace_id)) {
        child_finish(link->run, link->child, event);
    } else {
        relay(link, json_incref(event));
    }
}

static Error *event_arrived(const SseEvent *sse, void *user) {
    Link *link = user;
    if (link->child->ended || !link->run->is_live)
        return NULL;
    AUTO(json_t) event = NULL;
    Error *err = json_parse(sse->data, sse->length, &event);
    if (err || !jstr(event, "type") || !jstr(event, "agent") || !jstr(event, "trace_id"))
        return err ?: error_new(ERR_FAILED, "it sent an event without a type, agent or trace_id");
    free(link->cursor);
    link->cursor = xstrdup(sse->id);
    take_event(link, event);
    return NULL;
}

static Error *head_arrived(const json_t *response, void *user) {
    Link *link = user;
    if (jint(response, "status") != 200)
        return NULL;
    if (link->down_since_ms)
        log_info(link->run->trace_id, "re-attached to the handoff to %s", link->child->agent);
    link->is_attached = true;
    link->down_since_ms = link->retry_ms = 0;
    run_changed(link->run);
    return NULL;
}

/* Takes `err`. */
static void note_outage(Link *link, Error *err) {
    Run *run = link->run;
    uint64_t limit = (uint64_t)run_limit(run, "reconnect_timeout_ms") ?: DEFAULT_RECONNECT_TIMEOUT_MS;
    if (!link->down_since_ms) {
        link->down_since_ms = clock_monotonic_ms();
        log_warn(run->trace_id, "lost the handoff to %s, and will re-attach: %s", link->child->agent,
                 err->message);
    }
    if (!may_pass(err)) {
        child_give_up(run, link->child, err, true);
    } else if (clock_monotonic_ms() - link->down_since_ms >= limit) {
        err = error_wrap(err, "it stayed out of reach for the reconnect_timeout of %s",
                         duration_text(limit).text);
        child_give_up(run, link->child, error_code(err, "unreachable"), true);
    } else {
        error_free(err);
        pause_before_retry(link, LAST_RETRY_MS);
    }
}

static void stream_ended(Error *err, json_t *nothing, void *user) {
    Link *link = user;
    json_decref(nothing);
    link->stream = NULL;
    link->is_attached = false;
    if (!op_stopped(&link->op) && !link->child->ended && !link->child->stop)
        note_outage(link, MOVE(err) ?: error_new(ERR_UNAVAILABLE, "its stream ended early"));
    error_free(err);
    run_changed(link->run);
}

static void attach(Link *link) {
    AUTO(json_t) headers = json_pack("{s:s, s:s, s:o, s:s*}", "Accept", "text/event-stream",
                                     "Idempotency-Key", link->child->trace_id, "traceparent",
                                     run_traceparent(link->run), "Last-Event-ID", link->cursor);
    HttpRequest request = {.json = jget(link->child->started, "request"),
                           .headers = headers,
                           .idle_ms = SILENCE_MS,
                           .on_head = head_arrived,
                           .on_event = event_arrived};
    link->was_posted = true;
    link->stream = post(link, "/invoke", request, stream_ended);
}

static void granted(Error *err, json_t *result, void *user) {
    Link *link = user;
    link->call = NULL;
    if (err && link->stream)
        op_cancel(link->stream); /* a child asks again when its parent re-attaches */
    error_free(err);
    json_decref(result);
    run_changed(link->run);
}

static void grant_allowance(Link *link) {
    AUTO(json_t) grant = budget_left(link->run);
    json_object_update_new(grant, MOVE(link->asked));
    post_to_run(link, "allowance", grant, granted);
}

static void cancel_delivered(Error *err, json_t *result, void *user) {
    Link *link = user;
    link->call = NULL;
    if (link->child->loose && may_pass(err))
        pause_before_retry(link, LAST_CANCEL_RETRY_MS);
    else if (link->child->loose)
        run_append(link->run, RECORD("child_released", "s:s", "child", link->child->trace_id));
    error_free(err);
    json_decref(result);
    run_changed(link->run);
}

static void stop_waiting(void *user) {
    Link *link = user;
    if (link->child->ended)
        return;
    if (link->stream)
        op_cancel(link->stream);
    child_give_up(link->run, link->child, error_from_json(ERR_CANCELLED, link->child->stop),
                  link->was_posted);
}

/* A child that can hear is given a moment to end by itself, so that its last events and usage are not lost.
 */
static void stop(Link *link) {
    if (!link->stream) {
        stop_waiting(link);
        return;
    }
    if (!link->stop_wait.source)
        timer_set(&link->stop_wait, STOP_WAIT_MS, stop_waiting, link);
    if (link->is_attached && !link->cancel_sent && !link->call) {
        link->cancel_sent = true;
        post_to_run(link, "cancel", NULL, cancel_delivered);
    }
}

static void link_advance(Link *link) {
    const Child *child = link->child;
    if (child->loose) {
        if (!link->call && !link->pause)
            post_to_run(link, "cancel", NULL, cancel_delivered);
    } else if (child->ended) {
        if (!link->stream && !link->call) /* left to end by themselves, which keeps their connections */
            op_finish(&link->op, NULL, NULL);
    } else if (child->stop) {
        stop(link);
    } else if (!link->stream) {
        if (!link->pause && link->run->synced > child->started_place)
            attach(link);
    } else if (link->asked && !link->call && budget_is_known(link->run, link->asked_at)) {
        grant_allowance(link);
    }
}

static void link_clear(void *self) {
    Link *link = self;
    link->child->driver = NULL;
    timer_clear(&link->stop_wait);
    json_decref(link->asked);
    free(link->cursor);
}

static Link *link_new(Run *run, Child *child) {
    static const OpType type = {.size = sizeof(Link), .clear = link_clear};
    Link *link = op_new(&type, (Then){.parent = &run->op});
    link->run = run;
    link->child = child;
    link->cursor = xstrdup(child->cursor);
    link->was_posted = run->synced > child->started_place; /* by the daemon before us, perhaps */
    return link;
}

void children_advance(Run *run) {
    Child *child;
    TAILQ_FOREACH(child, &run->state.children, link) {
        if (!child->driver && (!child->ended || child->loose))
            child->driver = link_new(run, child);
        if (child->driver && !op_stopped(&child->driver->op))
            link_advance(child->driver);
    }
}

bool children_any_down(const Run *run) {
    const Child *child;
    TAILQ_FOREACH(child, &run->state.children, link)
        if (!child->ended && child->driver && child->driver->down_since_ms)
            return true;
    return false;
}

bool children_are_quiet(const Run *run) {
    const Child *child;
    TAILQ_FOREACH(child, &run->state.children, link)
        if (child->driver && !op_stopped(&child->driver->op))
            return false;
    return true;
}
