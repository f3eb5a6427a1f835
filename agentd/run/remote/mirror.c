/* - Text is streamed as live text, and goes on record when a question or the end comes, or another message
 * begins.
 * - The same text arrives again whenever the task is fetched anew, as after a reconnect or a restart. So each
 *   record holds a digest of its text, and a text whose digest is on record is not shown twice.
 * - An artifact's text is the same whether its parts come at once or one by one.
 * - What a task can make us hold is bounded, in bytes, artifacts and messages. */
#include "agentd/run/remote/mirror.h"

#include "agentd/run/agent.h"
#include "agentd/run/event.h"
#include "lib/base/redact.h"

enum { MAX_BYTES = 16 << 20, MAX_ARTIFACTS = 1000, MAX_PROGRESS_NOTES = 1000 };

/* `digest` may be NULL. */
static void record_event(Mirror *mirror, Event event, const char *digest) {
    const Child *child = mirror->child;
    event.agent = child->agent;
    event.trace_id = child->trace_id;
    AUTO(json_t) json = event_to_json(&event);
    ChildEvent saved = {.trace_id = child->trace_id, .digest = digest, .event = json};
    run_record(mirror->run, &(Record){.type = RECORD_CHILD_EVENT, .child_event = saved});
}

static bool is_on_record(const Mirror *mirror, Id digest) {
    return jget(mirror->child->digests, digest.text) != NULL;
}

/* `ended` is NULL while it runs. The caller owns the object. */
static json_t *run_object_of(const Mirror *mirror, const Record *ended) {
    const Child *child = mirror->child;
    AUTO(char) caller = xformat("peer:%s", mirror->run->agent->name);
    Record accepted = {
        .type = RECORD_ACCEPTED,
        .at_ms = record_of(child->start)->at_ms,
        .start = {.trace_id = child->trace_id,
                  .caller = caller,
                  .message = child->start->message,
                  .parent_trace_id = mirror->run->trace_id,
                  .root_trace_id = child->start->root_trace_id},
    };
    json_t *object = run_object_from(child->agent, &accepted, ended);
    jset(object, "remote", json_true());
    return object;
}

void mirror_open(Mirror *mirror, Run *run, Child *child) {
    *mirror = (Mirror){.run = run, .child = child};
    if (child->has_ended || json_object_size(child->open))
        return;
    AUTO(json_t) object = run_object_of(mirror, NULL);
    record_event(mirror, (Event){.type = EVENT_RUN_STARTED, .run.object = run_view_from_json(object)}, NULL);
}

void mirror_clear(Mirror *mirror) {
    EACH_ENTRY(MirroredArtifact, &mirror->artifacts, artifact) {
        buf_clear(&artifact->text);
        free(artifact);
    }
    map_clear(&mirror->artifacts);
    buf_clear(&mirror->draft.text);
    buf_clear(&mirror->tool_result);
}

static Error *count_bytes(Mirror *mirror, size_t more) {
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
    AUTO(json_t) text = json_textn(buf_text(&live->text), live->text.length);
    record_event(mirror, (Event){.type = EVENT_MESSAGE, .message = {live->id, text}}, digest.text);
    live_text_close(mirror->run, live);
}

static bool starts_with(const char *text, size_t length, const Buf *start) {
    return length >= start->length && !memcmp(text, buf_text(start), start->length);
}

static void discard(Mirror *mirror, MirroredArtifact *artifact) {
    if (artifact->live)
        live_text_close(mirror->run, MOVE(artifact->live));
    mirror->bytes -= artifact->text.length;
    buf_clear(&artifact->text);
}

static void show(Mirror *mirror, MirroredArtifact *artifact, const char *text, size_t length) {
    artifact->live = artifact->live ?: open_text(mirror);
    live_text_add(mirror->run, artifact->live, text, length);
}

static Error *add_delta(Mirror *mirror, const RemotePart *part) {
    size_t length = part->kind == REMOTE_PART_ANSWER && part->is_text ? part->text.length : 0;
    Error *err = count_bytes(mirror, length);
    if (!err && length) {
        buf_add(&mirror->draft.text, part->text.data, length);
        show(mirror, &mirror->draft, part->text.data, length);
    }
    return err;
}

/* Adds to `text` what `part` adds to the artifact. `follows` says that some text of it came before. */
static void add_part(Mirror *mirror, MirroredArtifact *artifact, const RemotePart *part, bool follows,
                     Buf *text) {
    if (part->kind == REMOTE_PART_TOOL_RESULT) {
        buf_clear(&mirror->tool_result);
        buf_add(&mirror->tool_result, buf_text(&part->text), part->text.length);
    }
    if (part->kind != REMOTE_PART_ANSWER) {
        artifact->needs_break = true;
    } else if (part->text.length) {
        if ((follows || text->length) && (artifact->needs_break || !part->is_text))
            buf_puts(text, "\n");
        buf_add(text, part->text.data, part->text.length);
        artifact->needs_break = !part->is_text;
    }
}

/* The message that the deltas began ends as `text`, which `artifact` has just gained. False if it differs. */
static bool finish_draft(Mirror *mirror, MirroredArtifact *artifact, const Buf *text) {
    MirroredArtifact *draft = &mirror->draft;
    size_t shown = draft->text.length;
    /* The deltas lack the line break that add_part() may have put first. */
    size_t start = *text->data == '\n' && !starts_with(text->data, text->length, &draft->text) ? 1 : 0;
    bool agrees = draft->live && starts_with(text->data + start, text->length - start, &draft->text);
    if (agrees) {
        show(mirror, draft, text->data + start + shown, text->length - start - shown);
        record_text(mirror, MOVE(draft->live), digest_of(&artifact->text));
    }
    discard(mirror, draft);
    return agrees;
}

static Error *take_artifact(Mirror *mirror, const RemoteArtifact *given, const RemoteUpdate *update) {
    if (!given->id)
        return error_new(ERR_FAILED, "it sent an artifact with no id");
    Id id = id_hash_text(given->id);
    MirroredArtifact *artifact = map_get(&mirror->artifacts, id.text);
    if (!artifact)
        map_put(&mirror->artifacts, id.text, artifact = xalloc(sizeof *artifact));
    bool append = update->appends;
    AUTO_BUF text = {0};
    Error *err = NULL;
    EACH_OF(given->parts, part)
        if (!part->is_delta)
            add_part(mirror, artifact, part, append && artifact->text.length, &text);
        else if (update->kind == A2A_ARTIFACT_UPDATE && !err) /* a task holds only the latest delta */
            err = add_delta(mirror, part);
    /* A whole artifact may go on from what we have, as after a reconnect. */
    if (!append && starts_with(buf_text(&text), text.length, &artifact->text))
        buf_consume(&text, artifact->text.length);
    else if (!append)
        discard(mirror, artifact);
    err = err ?: count_bytes(mirror, text.length);
    if (err || !text.length)
        return err;
    if (mirror->draft.live && artifact->live) /* deltas began another message */
        record_text(mirror, MOVE(artifact->live), digest_of(&artifact->text));
    buf_add(&artifact->text, text.data, text.length);
    if (finish_draft(mirror, artifact, &text))
        return NULL;
    if (append || artifact->live || !is_on_record(mirror, digest_of(&artifact->text)))
        show(mirror, artifact, text.data, text.length);
    return NULL;
}

Error *mirror_artifacts(Mirror *mirror, const RemoteUpdate *update) {
    Error *err = NULL;
    EACH_OF(update->artifacts, artifact)
        err = err ?: take_artifact(mirror, artifact, update);
    if (update->kind == A2A_TASK)
        discard(mirror, &mirror->draft); /* deltas may have been missed */
    return err;
}

static void say_once(Mirror *mirror, const Buf *text) {
    Id digest = digest_of(text);
    if (text_is_blank(text->data) || is_on_record(mirror, digest))
        return;
    LiveText *live = open_text(mirror);
    live_text_add(mirror->run, live, text->data, text->length);
    record_text(mirror, live, digest);
}

Error *mirror_message(Mirror *mirror, const RemoteMessage *message) {
    const Buf *text = &message->text;
    if (json_object_size(mirror->child->digests) >= MAX_PROGRESS_NOTES ||
        is_on_record(mirror, digest_of(text)))
        return NULL;
    Error *err = count_bytes(mirror, text->length);
    if (!err)
        say_once(mirror, text);
    return err;
}

void mirror_flush(Mirror *mirror) {
    EACH_ENTRY(MirroredArtifact, &mirror->artifacts, artifact)
        if (artifact->live)
            record_text(mirror, MOVE(artifact->live), digest_of(&artifact->text));
    if (mirror->draft.live)
        record_text(mirror, MOVE(mirror->draft.live), digest_of(&mirror->draft.text));
}

static void add_paragraph(Buf *answer, const Buf *text) {
    buf_puts(answer, answer->length && text->length ? "\n\n" : "");
    buf_add(answer, buf_text(text), text->length);
}

/* A remark that comes with the end, such as "3 rows were skipped", is for whoever reads the artifacts. After
 * a handoff they are the user's answer, and may have to be JSON, so there it is only a message. */
static void add_last_words(Mirror *mirror, const RemoteUpdate *last, Buf *answer) {
    const Buf *words = &last->status_message.text;
    if (!answer->length && !last->status_message.is_present)
        words = &last->last_message.text;
    if (!answer->length && !words->length)
        words = &mirror->tool_result;
    if (memmem(buf_text(answer), answer->length, buf_text(words), words->length))
        return;
    say_once(mirror, words);
    if (!answer->length || !mirror->child->start->conversation)
        add_paragraph(answer, words);
}

static RunStatus status_of(const Error *err) {
    if (!err)
        return RUN_COMPLETED;
    return err->kind == ERR_CANCELLED ? RUN_CANCELLED : RUN_FAILED;
}

void mirror_end(Mirror *mirror, const RemoteUpdate *last, Error *why_not) {
    AUTO(Error) err = why_not;
    AUTO_BUF answer = {0};
    mirror_flush(mirror);
    EACH_ENTRY(MirroredArtifact, &mirror->artifacts, artifact)
        add_paragraph(&answer, &artifact->text);
    add_paragraph(&answer, &mirror->draft.text);
    if (!err)
        add_last_words(mirror, last, &answer);

    AUTO(json_t) raw = json_textn(buf_text(&answer), answer.length);
    AUTO(json_t) result = redact_json(raw);
    AUTO(Record) ended = record_new(
        &(Record){.type = RECORD_ENDED, .end = {.status = status_of(err), .result = result, .error = err}});
    ended->at_ms = clock_unix_ms();
    AUTO(json_t) object = run_object_of(mirror, ended);
    AUTO(json_t) conversation = NULL;
    if (!err && mirror->child->start->conversation) {
        AUTO(Message) reply = message_of_text(MESSAGE_ASSISTANT, json_share(result));
        conversation = json_pack("[o]", message_to_portable_json(reply, mirror->child->agent));
    }
    Event event = event_of_run_end(object);
    event.run.conversation = conversation;
    AUTO(json_t) json = event_to_json(&event);
    child_finish(mirror->run, mirror->child, json);
}
