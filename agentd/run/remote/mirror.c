#include "agentd/run/remote/mirror.h"

#include "agentd/run/events.h"
#include "lib/base/redact.h"
#include "lib/net/a2a.h"

enum { MAX_BYTES = 16 << 20, MAX_ARTIFACTS = 1000, MAX_PROGRESS_NOTES = 1000 };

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
    buf_clear(&mirror->draft.text);
    buf_clear(&mirror->tool_result);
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

static bool goes_on_from(const char *text, size_t length, const Buf *start) {
    return length >= start->length && !memcmp(text, buf_text(start), start->length);
}

static void discard(Mirror *mirror, Artifact *artifact) {
    if (artifact->live)
        live_text_close(mirror->run, MOVE(artifact->live));
    mirror->bytes -= artifact->text.length;
    buf_clear(&artifact->text);
}

static void show(Mirror *mirror, Artifact *artifact, const char *text, size_t length) {
    artifact->live = artifact->live ?: open_text(mirror);
    live_text_add(mirror->run, artifact->live, text, length);
}

/* Google's ADK sends each delta in place of the one before, marked like this on the update, the artifact or
 * the part. The whole text follows in another artifact. */
static bool is_delta(const json_t *marked) {
    return jbool(jget(marked, "metadata"), "adk_partial");
}

/* It also puts the agent's thoughts and tool calls among the parts. */
static bool is_working(const json_t *part) {
    const json_t *metadata = jget(part, "metadata");
    return jbool(metadata, "adk_thought") || text_after(jstr(metadata, "adk_type"), "function_");
}

static Error *add_delta(Mirror *mirror, const json_t *part) {
    size_t length = is_working(part) ? 0 : json_string_length(jget(part, "text"));
    Error *err = count(mirror, length);
    if (!err && length) {
        buf_add(&mirror->draft.text, jstr(part, "text"), length);
        show(mirror, &mirror->draft, jstr(part, "text"), length);
    }
    return err;
}

/* The text is the same whether the parts come at once or one by one. `follows` says that it adds to some. */
static void add_part(Mirror *mirror, Artifact *artifact, const json_t *part, bool follows, Buf *text) {
    AUTO(json_t) alone = json_pack("[O]", part);
    AUTO_BUF piece = {0};
    if (jstr_is(jget(part, "metadata"), "adk_type", "function_response")) {
        buf_clear(&mirror->tool_result);
        a2a_add_parts(&mirror->tool_result, alone);
    }
    if (is_working(part))
        artifact->needs_break = true;
    else
        a2a_add_parts(&piece, alone);
    if (!piece.length)
        return;
    if ((follows || text->length) && (artifact->needs_break || !jstr(part, "text")))
        buf_puts(text, "\n");
    buf_add(text, piece.data, piece.length);
    artifact->needs_break = !jstr(part, "text");
}

/* The message that the deltas began ends as `text`, which `artifact` has just gained. False if it differs. */
static bool finish_draft(Mirror *mirror, Artifact *artifact, const Buf *text) {
    Artifact *draft = &mirror->draft;
    size_t shown = draft->text.length,
           start = !goes_on_from(text->data, text->length, &draft->text) && *text->data == '\n';
    bool agrees = draft->live && goes_on_from(text->data + start, text->length - start, &draft->text);
    if (agrees) {
        show(mirror, draft, text->data + start + shown, text->length - start - shown);
        record_text(mirror, MOVE(draft->live), digest_of(&artifact->text));
    }
    discard(mirror, draft);
    return agrees;
}

/* `update` is NULL for an artifact as its task holds it, where a delta is only the latest of many. */
static Error *take_artifact(Mirror *mirror, const json_t *given, const json_t *update) {
    if (!jstr(given, "artifactId"))
        return error_new(ERR_FAILED, "it sent an artifact with no id");
    Id id = id_hash_text(jstr(given, "artifactId"));
    Artifact *artifact = map_get(&mirror->artifacts, id.text);
    if (!artifact)
        map_put(&mirror->artifacts, id.text, artifact = xalloc(sizeof *artifact));
    bool append = jbool(update, "append");
    AUTO_BUF text = {0};
    Error *err = NULL;
    EACH_ITEM(jget(given, "parts"), part)
        if (!is_delta(part) && !is_delta(given) && !is_delta(update))
            add_part(mirror, artifact, part, append && artifact->text.length, &text);
        else if (update && !err)
            err = add_delta(mirror, part);
    /* A whole artifact may go on from what we have, as after a reconnect. */
    if (!append && goes_on_from(buf_text(&text), text.length, &artifact->text))
        buf_consume(&text, artifact->text.length);
    else if (!append)
        discard(mirror, artifact);
    err = err ?: count(mirror, text.length);
    if (err || !text.length)
        return err;
    if (mirror->draft.live && artifact->live) /* deltas began another message */
        record_text(mirror, MOVE(artifact->live), digest_of(&artifact->text));
    buf_add(&artifact->text, text.data, text.length);
    if (finish_draft(mirror, artifact, &text))
        return NULL;
    if (append || artifact->live || !jget(mirror->said, digest_of(&artifact->text).text))
        show(mirror, artifact, text.data, text.length);
    return NULL;
}

Error *mirror_update(Mirror *mirror, const json_t *artifact_update) {
    return take_artifact(mirror, jget(artifact_update, "artifact"), artifact_update);
}

Error *mirror_artifacts(Mirror *mirror, const json_t *task) {
    Error *err = NULL;
    EACH_ITEM(jget(task, "artifacts"), artifact)
        err = err ?: take_artifact(mirror, artifact, NULL);
    discard(mirror, &mirror->draft); /* deltas may have been missed */
    return err;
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
    if (mirror->draft.live)
        record_text(mirror, MOVE(mirror->draft.live), digest_of(&mirror->draft.text));
}

static void add_paragraph(Buf *answer, const Buf *text) {
    buf_puts(answer, answer->length && text->length ? "\n\n" : "");
    buf_add(answer, buf_text(text), text->length);
}

static const json_t *last_message(const json_t *holder) {
    if (!jget(holder, "status"))
        return holder;
    const json_t *last = NULL;
    EACH_ITEM(jget(holder, "history"), message)
        last = a2a_is_from_agent(message) ? message : NULL;
    return jget(jget(holder, "status"), "message") ?: last;
}

/* A remark that comes with the end, such as "3 rows were skipped", is for whoever reads the artifacts. After
 * a handoff they are the user's answer, and may have to be JSON, so there it is only a message. */
static void add_last_words(Mirror *mirror, const json_t *holder, Buf *answer) {
    const json_t *message = answer->length ? jget(jget(holder, "status"), "message") : last_message(holder);
    AUTO_BUF words = {0};
    a2a_add_parts(&words, jget(message, "parts"));
    if (!answer->length && !words.length)
        add_paragraph(&words, &mirror->tool_result);
    if (memmem(buf_text(answer), answer->length, buf_text(&words), words.length))
        return;
    say_once(mirror, &words);
    if (!answer->length || !jget(jget(mirror->child->started, "request"), "conversation"))
        add_paragraph(answer, &words);
}

void mirror_end(Mirror *mirror, const json_t *holder, Error *why_not) {
    AUTO(Error) err = why_not;
    AUTO_BUF answer = {0};
    mirror_flush(mirror);
    EACH_ENTRY(Artifact, &mirror->artifacts, artifact)
        add_paragraph(&answer, &artifact->text);
    add_paragraph(&answer, &mirror->draft.text);
    if (!err)
        add_last_words(mirror, holder, &answer);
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
