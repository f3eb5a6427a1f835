#include "agentd/run/remote/mirror.h"

#include "agentd/run/events.h"
#include "agentd/run/live_text.h"
#include "lib/base/redact.h"
#include "lib/net/a2a.h"

enum { MAX_BYTES = 16 << 20, MAX_ARTIFACTS = 1000, MAX_PROGRESS_NOTES = 1000 };

typedef struct {
    Buf text;
    LiveText *live; /* the part of it that is not on record */
} Artifact;

/* Takes `event`. `digest` may be NULL. */
static void relay(Mirror *mirror, json_t *event, const char *digest) {
    run_append(mirror->run, RECORD("relay", "s:s, s:s*, s:o", "child", mirror->child->trace_id, "digest",
                                   digest, "event", event));
    if (digest)
        jset(mirror->said, digest, json_true());
}

/* Takes `ended`, which may be NULL. */
static json_t *run_object_of(const Mirror *mirror, json_t *taken) {
    AUTO(json_t) ended = taken;
    const json_t *started = mirror->child->started, *request = jget(started, "request");
    AUTO(json_t) accepted =
        json_pack("{s:s, s:s, s:O, s:O, s:O, s:o}", "trace_id", mirror->child->trace_id, "parent_trace_id",
                  mirror->run->trace_id, "root_trace_id", jget(jget(request, "tree"), "root_trace_id"),
                  "message", jget(request, "message"), "at", jget(started, "at"), "caller",
                  json_textf("peer:%s", config_agent_name()));
    json_t *object = run_object_of_records(accepted, ended);
    jset(object, "agent", json_string(mirror->child->agent));
    jset(object, "remote", json_true());
    return object;
}

void mirror_open(Mirror *mirror, Run *run, Child *child) {
    *mirror = (Mirror){.run = run, .child = child, .said = json_object()};
    for (size_t place = child->started_place; place < json_array_size(run->state.records); place++) {
        const json_t *record = json_array_get(run->state.records, place);
        if (jstr_is(record, "child", child->trace_id) && jstr(record, "digest"))
            jset(mirror->said, jstr(record, "digest"), json_true());
    }
    if (!child->ended && !json_object_size(child->open))
        relay(
            mirror,
            event_new("RUN_STARTED", child->agent, child->trace_id,
                      json_pack("{s:s, s:s, s:s, s:o}", "threadId", child->trace_id, "runId", child->trace_id,
                                "parentRunId", run->trace_id, "run", run_object_of(mirror, NULL))),
            NULL);
}

void mirror_clear(Mirror *mirror) {
    EACH_ENTRY(Artifact, &mirror->artifacts, artifact) {
        buf_clear(&artifact->text);
        free(artifact);
    }
    map_clear(&mirror->artifacts);
    json_decref(mirror->said);
}

static Error *count(Mirror *mirror, size_t more) {
    mirror->bytes += more;
    if (mirror->bytes <= MAX_BYTES && json_object_size(mirror->artifacts.table) <= MAX_ARTIFACTS)
        return NULL;
    return error_new(ERR_TOO_LARGE, "it sent more than the limit of %s, or of %d artifacts",
                     size_text(MAX_BYTES).text, MAX_ARTIFACTS);
}

static Id digest_of(const Buf *text) {
    return id_hash(buf_text(text), text->length);
}

static LiveText *open_text(Mirror *mirror) {
    const Child *child = mirror->child;
    return live_text_open(mirror->run, child, id_new().text, child->agent, child->trace_id);
}

static void record_text(Mirror *mirror, LiveText *live, Id digest) {
    live_text_finish(live);
    json_t *fields = json_pack("{s:s, s:o}", "messageId", live->id, "text",
                               json_textn(buf_text(&live->text), live->text.length));
    relay(mirror, event_new("MESSAGE", live->agent, live->trace_id, fields), digest.text);
    live_text_close(mirror->run, live);
}

/* A whole artifact that goes on from what we have, as after a reconnect, leaves only the rest in `text`. */
static void replace(Mirror *mirror, Artifact *artifact, Buf *text) {
    size_t had = artifact->text.length;
    if (text->length >= had && !memcmp(buf_text(text), buf_text(&artifact->text), had)) {
        buf_consume(text, had);
        return;
    }
    if (artifact->live)
        live_text_close(mirror->run, artifact->live);
    mirror->bytes -= had;
    buf_clear(&artifact->text);
    *artifact = (Artifact){0};
}

Error *mirror_artifact(Mirror *mirror, const json_t *given, bool append) {
    if (!jstr(given, "artifactId"))
        return error_new(ERR_FAILED, "it sent an artifact with no id");
    Id id = id_hash_text(jstr(given, "artifactId"));
    Artifact *artifact = map_get(&mirror->artifacts, id.text);
    if (!artifact)
        map_put(&mirror->artifacts, id.text, artifact = xalloc(sizeof *artifact));
    AUTO_BUF text = {0};
    a2a_add_parts(&text, jget(given, "parts"));
    if (!append)
        replace(mirror, artifact, &text);
    Error *err = count(mirror, text.length);
    if (err || !text.length)
        return err;
    buf_add(&artifact->text, text.data, text.length);
    if (!append && !artifact->live && jget(mirror->said, digest_of(&artifact->text).text))
        return NULL;
    artifact->live = artifact->live ?: open_text(mirror);
    live_text_add(mirror->run, artifact->live, text.data, text.length);
    return NULL;
}

static void say_once(Mirror *mirror, const Buf *text) {
    Id digest = digest_of(text);
    if (text_is_blank(text->data) || jget(mirror->said, digest.text))
        return;
    LiveText *live = open_text(mirror);
    live_text_add(mirror->run, live, text->data, text->length);
    record_text(mirror, live, digest);
}

Error *mirror_message(Mirror *mirror, const json_t *message) {
    AUTO_BUF text = {0};
    a2a_add_parts(&text, jget(message, "parts"));
    if (json_object_size(mirror->said) >= MAX_PROGRESS_NOTES || jget(mirror->said, digest_of(&text).text))
        return NULL;
    Error *err = count(mirror, text.length);
    if (!err)
        say_once(mirror, &text);
    return err;
}

void mirror_flush(Mirror *mirror) {
    EACH_ENTRY(Artifact, &mirror->artifacts, artifact)
        if (artifact->live)
            record_text(mirror, MOVE(artifact->live), digest_of(&artifact->text));
}

void mirror_end(Mirror *mirror, const json_t *last_words, Error *why_not) {
    AUTO(Error) err = why_not;
    AUTO_BUF answer = {0};
    mirror_flush(mirror);
    EACH_ENTRY(Artifact, &mirror->artifacts, artifact) {
        buf_puts(&answer, answer.length && artifact->text.length ? "\n\n" : "");
        buf_add(&answer, buf_text(&artifact->text), artifact->text.length);
    }
    if (!answer.length) {
        a2a_add_parts(&answer, jget(last_words, "parts"));
        say_once(mirror, &answer);
    }
    AUTO(json_t) ended = json_pack("{s:s, s:o, s:o*, s:I}", "status",
                                   !err                         ? "completed"
                                   : err->kind == ERR_CANCELLED ? "cancelled"
                                                                : "failed",
                                   "result", json_textn(buf_text(&answer), answer.length), "error",
                                   err ? error_to_json(err) : NULL, "at", (json_int_t)clock_unix_ms());
    AUTO(json_t) object = run_object_of(mirror, redact_json(ended));
    AUTO(json_t) event = event_of_end(object);
    if (!err && jget(jget(mirror->child->started, "request"), "conversation"))
        jset(event, "conversation",
             json_pack("[{s:s, s:O, s:s}]", "role", "assistant", "text", jget(object, "result"), "by",
                       mirror->child->agent));
    child_finish(mirror->run, mirror->child, event);
}
