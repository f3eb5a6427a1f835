/* The link to an agent of the swarm: posts the handoff, relays its events, and re-attaches until it has
 * ended. */
#include "agentd/run/budget.h"
#include "agentd/run/events.h"
#include "agentd/run/link.h"
#include "agentd/run/live_text.h"
#include "lib/net/http_client.h"
#include "lib/net/url.h"

enum {
    SILENCE_MS = 50000, /* three missed heartbeats */
    CALL_TIMEOUT_MS = 5000,
    LAST_CANCEL_RETRY_MS = 3000,
    LAST_BUSY_RETRY_MS = 1000,
    LONGEST_BUSY_MS = 30 * 60000, /* two trees may each wait for a place that the other holds */
};

typedef struct {
    Link base;
    Op *stream, *call;
    char *cursor;
    bool was_posted, is_attached, cancel_sent;
    json_t *asked; /* the child's request for an allowance */
    size_t asked_at;
    uint64_t busy_since_ms;
} PeerLink;

static Op *post(PeerLink *link, const char *path, HttpRequest request, OpDone *done) {
    const json_t *peer = link_peer(&link->base);
    if (!peer || jbool(peer, "a2a"))
        return op_return(error_new(ERR_NOT_FOUND, "it is no longer in the swarm"), NULL,
                         THEN(&link->base, done));
    AUTO(char) url = url_join(jstr(peer, "url"), path);
    request.method = "POST";
    request.url = url;
    request.bearer = jstr(peer, "token");
    request.reach = REACH_SWARM;
    return http_json_start(&request, THEN(&link->base, done));
}

static void post_to_run(PeerLink *link, const char *action, const json_t *body, OpDone *done) {
    AUTO(char) path = xformat("/runs/%s/%s", link->base.child->trace_id, action);
    link->call = post(link, path, (HttpRequest){.json = body, .timeout_ms = CALL_TIMEOUT_MS}, done);
}

/* Takes `event`. */
static void relay(PeerLink *link, json_t *event) {
    /* Without the part on open messages: after our own crash we would need them from their start. */
    run_append(link->base.run,
               RECORD("relay", "s:s, s:s#, s:o", "child", link->base.child->trace_id, "cursor", link->cursor,
                      (int)strcspn(link->cursor, "~"), "event", event));
}

static void relay_text(PeerLink *link, const json_t *event, const char *part) {
    const char *id = jstr_or(event, "messageId", "");
    LiveText *live = live_text_find(link->base.run, id);
    if (!live && text_is(part, "START")) {
        live_text_open(link->base.run, link->base.child, id, jstr(event, "agent"), jstr(event, "trace_id"));
    } else if (live && text_is(part, "CONTENT")) {
        live_text_add(link->base.run, live, jstr_or(event, "delta", ""),
                      json_string_length(jget(event, "delta")));
    } else if (live && text_is(part, "END")) {
        live_text_finish(live);
        json_t *fields = json_pack("{s:s, s:o, s:O*}", "messageId", id, "text",
                                   json_textn(buf_text(&live->text), live->text.length), "timestamp",
                                   jget(event, "timestamp"));
        relay(link, event_new("MESSAGE", live->agent, live->trace_id, fields));
        live_text_close(link->base.run, live);
    }
}

static void take_event(PeerLink *link, json_t *event) {
    const char *type = jstr(event, "type"), *name = text_is(type, "CUSTOM") ? jstr(event, "name") : NULL;
    const char *part = text_after(type, "TEXT_MESSAGE_") ?: text_after(type, "REASONING_MESSAGE_");
    bool is_last = text_is(type, "RUN_FINISHED") || text_is(type, "RUN_ERROR");
    if (part) {
        relay_text(link, event, part);
    } else if (text_is(name, "discard")) {
        LiveText *live = live_text_find(link->base.run, jstr(jget(event, "value"), "messageId"));
        if (live)
            live_text_close(link->base.run, live);
    } else if (text_is(name, "allowance")) {
        json_decref(link->asked);
        link->asked = json_incref(jget(event, "value"));
        link->asked_at = json_array_size(link->base.run->state.records);
        run_changed(link->base.run);
    } else if (is_last && jstr_is(event, "trace_id", link->base.child->trace_id)) {
        child_finish(link->base.run, link->base.child, event);
    } else {
        relay(link, json_incref(event));
    }
}

static Error *event_arrived(const SseEvent *sse, void *user) {
    PeerLink *link = user;
    if (link->base.child->ended || !link->base.run->is_live)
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
    PeerLink *link = user;
    if (jint(response, "status") != 200)
        return NULL;
    link->is_attached = true;
    link->base.retry_ms = 0;
    link_note_contact(&link->base);
    return NULL;
}

/* An agent at its limit of runs is waited for, unless this run's own chain may be what fills it. Takes `err`,
 * and returns it to give up. */
static Error *wait_for_room(PeerLink *link, Error *err) {
    const Child *child = link->base.child;
    link->busy_since_ms = link->busy_since_ms ?: clock_monotonic_ms();
    if (json_array_has(jget(jget(jget(child->started, "request"), "tree"), "chain"), child->agent) ||
        clock_monotonic_ms() - link->busy_since_ms >= LONGEST_BUSY_MS)
        return err;
    error_free(err);
    link_note_contact(&link->base);
    link_pause(&link->base, LAST_BUSY_RETRY_MS);
    return NULL;
}

static void stream_ended(Error *err, json_t *nothing, void *user) {
    PeerLink *link = user;
    json_decref(nothing);
    link->stream = NULL;
    link->is_attached = false;
    if (!op_stopped(&link->base.op) && !link->base.child->ended && !link->base.child->stop) {
        err = err ?: error_new(ERR_UNAVAILABLE, "its stream ended early");
        err = err->kind == ERR_BUSY ? wait_for_room(link, err) : link_note_outage(&link->base, err);
        if (err)
            child_give_up(link->base.run, link->base.child, MOVE(err), true);
    }
    error_free(err);
    run_changed(link->base.run);
}

static void attach(PeerLink *link) {
    AUTO(json_t) headers = json_pack("{s:s, s:s, s:o, s:s*}", "Accept", "text/event-stream",
                                     "Idempotency-Key", link->base.child->trace_id, "traceparent",
                                     run_traceparent(link->base.run), "Last-Event-ID", link->cursor);
    HttpRequest request = {.json = jget(link->base.child->started, "request"),
                           .headers = headers,
                           .idle_ms = SILENCE_MS,
                           .on_head = head_arrived,
                           .on_event = event_arrived};
    link->was_posted = true;
    link->stream = post(link, "/invoke", request, stream_ended);
}

static void granted(Error *err, json_t *result, void *user) {
    PeerLink *link = user;
    link->call = NULL;
    if (err && link->stream)
        op_cancel(link->stream); /* a child asks again when its parent re-attaches */
    error_free(err);
    json_decref(result);
    run_changed(link->base.run);
}

static void grant_allowance(PeerLink *link) {
    AUTO(json_t) grant = budget_left(link->base.run);
    json_object_update_new(grant, MOVE(link->asked));
    post_to_run(link, "allowance", grant, granted);
}

static void cancel_delivered(Error *err, json_t *result, void *user) {
    PeerLink *link = user;
    link->call = NULL;
    if (link->base.child->loose && link_fault_may_pass(err))
        link_pause(&link->base, LAST_CANCEL_RETRY_MS);
    else
        link_release(&link->base);
    error_free(err);
    json_decref(result);
    run_changed(link->base.run);
}

static void stop_waiting(void *user) {
    PeerLink *link = user;
    if (link->base.child->ended)
        return;
    if (link->stream)
        op_cancel(link->stream);
    child_give_up(link->base.run, link->base.child, error_from_json(ERR_CANCELLED, link->base.child->stop),
                  link->was_posted);
}

/* A child that can hear is given a moment to end by itself, so that its last events and usage are not lost.
 */
static void stop(PeerLink *link) {
    if (!link->stream) {
        stop_waiting(link);
        return;
    }
    link_await_stop(&link->base, stop_waiting);
    if (link->is_attached && !link->cancel_sent && !link->call) {
        link->cancel_sent = true;
        post_to_run(link, "cancel", NULL, cancel_delivered);
    }
}

static void advance(Link *base) {
    PeerLink *link = (PeerLink *)base;
    const Child *child = link->base.child;
    if (child->loose) {
        if (!link->call && !link->base.pause)
            post_to_run(link, "cancel", NULL, cancel_delivered);
    } else if (child->ended) {
        if (!link->stream && !link->call) /* left to end by themselves, which keeps their connections */
            op_finish(&link->base.op, NULL, NULL);
    } else if (child->stop) {
        stop(link);
    } else if (!link->stream) {
        /* Re-attaching lets the child go on, so a cancel from above must have had its chance. */
        if (!link->base.pause && !base->run->awaits_parent && base->run->synced > child->started_place)
            attach(link);
    } else if (link->asked && !link->call && budget_is_known(link->base.run, link->asked_at)) {
        grant_allowance(link);
    }
}

static void clear(void *self) {
    PeerLink *link = self;
    link_clear(&link->base);
    json_decref(link->asked);
    free(link->cursor);
}

static void open_link(Link *base) {
    PeerLink *link = (PeerLink *)base;
    link->cursor = xstrdup(base->child->cursor);
    link->was_posted = base->run->synced > base->child->started_place; /* by the daemon before us, perhaps */
}

const LinkKind peer_link = {{.size = sizeof(PeerLink), .clear = clear}, open_link, advance};
