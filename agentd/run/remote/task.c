#include "agentd/run/remote/task.h"

#include "agentd/run/question.h"
#include "agentd/run/thread.h"
#include "agentd/tools/shell/transcript.h"
#include "lib/base/redact.h"

enum { MAX_ID_BYTES = 1024, MAX_QUESTION_BYTES = 16 * 1024, MAX_REASON_BYTES = 2000 };

void remote_note(RemoteLink *link, json_t *facts) {
    Run *run = link->base.run;
    json_object_update(link->facts, facts);
    run_append(run, RECORD("remote", "s:s, s:o", "child", link->base.child->trace_id, "facts", facts));
    link->facts_place = json_array_size(run->state.records);
}

char *remote_message_id(const RemoteLink *link, int64_t number) {
    return xformat("%s-%lld", link->base.child->trace_id, (long long)number);
}

bool remote_awaits_answer(const RemoteLink *link) {
    return jint(link->facts, "asked") && jint(link->facts, "asked") >= jint(link->facts, "sent");
}

static void withdraw_question(RemoteLink *link) {
    AUTO(char) key = remote_message_id(link, jint(link->facts, "asked"));
    question_withdraw(link->base.run, key);
}

void remote_give_up(RemoteLink *link, Error *why) {
    AUTO(Error) raw = why;
    AUTO(json_t) json = error_to_json(raw);
    AUTO(json_t) clean = redact_json(json);
    withdraw_question(link);
    mirror_flush(&link->mirror);
    child_give_up(link->base.run, link->base.child, error_from_json(raw->kind, clean),
                  jint(link->facts, "sent") > link->is_cleared_to_send);
}

static void add_words(Buf *text, const json_t *message, size_t limit) {
    AUTO_BUF raw = {0};
    AUTO_BUF clean = {0};
    a2a_add_parts(&raw, jget(message, "parts"));
    transcript_excerpt(&clean, buf_text(&raw), raw.length, limit);
    text_add_printable(text, buf_text(&clean), clean.length);
}

static Id identity_of(const json_t *status) {
    const json_t *message = jget(status, "message");
    AUTO_BUF text = {0};
    buf_puts(&text, jstr_or(message, "messageId", ""));
    a2a_add_parts(&text, jget(message, "parts"));
    return id_hash(buf_text(&text), text.length);
}

/* An answer goes only to the question that it was given for, so a question that has changed is put anew. */
static void ask(RemoteLink *link, const json_t *status, bool is_reply) {
    Id identity = identity_of(status);
    bool is_same = jstr_is(link->facts, "question", identity.text);
    if (is_same && remote_awaits_answer(link))
        return;
    AUTO(char) refusal = MOVE(link->refusal);
    AUTO_BUF text = {0};
    if (is_same && !is_reply)
        buf_printf(&text, "(Your answer %s%.500s)\n", refusal ? "was refused: " : "may not have arrived.",
                   refusal ?: "");
    add_words(&text, jget(status, "message"), MAX_QUESTION_BYTES);
    withdraw_question(link);
    mirror_flush(&link->mirror);
    int64_t number = jint(link->facts, "asked") + 1;
    AUTO(char) key = remote_message_id(link, number);
    question_ask_for(link->base.run, link->base.child, key,
                     text_is_blank(text.data) ? "It needs more input." : text.data);
    remote_note(link, json_pack("{s:I, s:I, s:s}", "asked", (json_int_t)number, "sent", (json_int_t)number,
                                "question", identity.text));
}

static Error *failure_of(A2aState state, const json_t *status) {
    if (state == A2A_COMPLETED)
        return NULL;
    AUTO_BUF reason = {0};
    add_words(&reason, jget(status, "message"), MAX_REASON_BYTES);
    const char *what = state == A2A_CANCELED        ? "its task was cancelled"
                       : state == A2A_REJECTED      ? "it rejected the task"
                       : state == A2A_AUTH_REQUIRED ? "it needs credentials that its headers do not give"
                                                    : "its task failed";
    Error *err = error_new(state == A2A_CANCELED ? ERR_CANCELLED : ERR_FAILED, "%s%s%s", what,
                           reason.length ? ": " : "", buf_text(&reason));
    return state == A2A_CANCELED ? err : error_code(err, "remote_failed");
}

static void end(RemoteLink *link, const json_t *holder, Error *why_not) {
    withdraw_question(link);
    const json_t *started = link->base.child->started, *context = jget(link->facts, "context");
    if (context && !why_not &&
        jget(jget(started, "request"), "conversation")) /* for the thread's next message */
        thread_remember(link->base.run, jstr(started, "remote"), json_share(context));
    mirror_end(&link->mirror, holder, why_not);
}

/* `holder` is a task or an update of its status. */
static Error *take_status(RemoteLink *link, const json_t *holder, bool is_reply) {
    const json_t *status = jget(holder, "status");
    A2aState state = a2a_state_of(jstr(status, "state"));
    if (state >= A2A_COMPLETED) {
        end(link, holder, failure_of(state, status));
    } else if (state == A2A_AUTH_REQUIRED) {
        return failure_of(state, status);
    } else if (state == A2A_INPUT_REQUIRED) {
        ask(link, status, is_reply);
    } else {
        if (remote_awaits_answer(link)) { /* somebody else has answered */
            withdraw_question(link);
            remote_note(link, json_pack("{s:I}", "sent", (json_int_t)jint(link->facts, "asked") + 1));
        }
        return a2a_is_from_agent(jget(status, "message"))
                   ? mirror_message(&link->mirror, jget(status, "message"))
                   : NULL;
    }
    return NULL;
}

static Error *learn_ids(RemoteLink *link, const char *task, const char *context) {
    if (strlen(task ?: "") > MAX_ID_BYTES || strlen(context ?: "") > MAX_ID_BYTES)
        return error_new(ERR_FAILED, "it gave an id of more than %d bytes", MAX_ID_BYTES);
    task = text_is_blank(task) ? NULL : task;
    context = text_is_blank(context) ? NULL : context;
    if (jget(link->facts, "task"))
        return !task || jstr_is(link->facts, "task", task)
                   ? NULL
                   : error_new(ERR_FAILED, "it spoke of another task");
    if (task || context)
        remote_note(link, json_pack("{s:s*, s:s*}", "task", task, "context", context));
    return NULL;
}

static Error *take_task(RemoteLink *link, const json_t *task, bool is_reply) {
    const json_t *status = jget(task, "status");
    Error *err = mirror_artifacts(&link->mirror, task);
    if (err)
        return err;
    /* The stream that an answer opens may start with the task as it stood before. */
    bool is_stale = is_reply && link->stream && a2a_state_of(jstr(status, "state")) == A2A_INPUT_REQUIRED &&
                    jstr_is(link->facts, "question", identity_of(status).text);
    return is_stale ? NULL : take_status(link, task, is_reply);
}

Error *remote_take(RemoteLink *link, const json_t *result, bool is_reply) {
    A2aKind kind;
    const json_t *item = a2a_unwrap(result, &kind);
    if (!item)
        return error_new(ERR_FAILED, "it sent something that is no task, message or update");
    bool had_task = jget(link->facts, "task");
    Error *err = learn_ids(link, jstr(item, kind == A2A_TASK ? "id" : "taskId"), jstr(item, "contextId"));
    if (err || link->base.child->ended)
        return err;
    if (kind == A2A_MESSAGE && had_task && link->stream)
        return mirror_message(&link->mirror, item);
    if (kind == A2A_MESSAGE) {
        end(link, item, NULL);
        return NULL;
    }
    if (!jget(link->facts, "task"))
        return error_new(ERR_FAILED, "it gave its task no id");
    /* A subscription may have missed a part of an artifact, so the end is read from the task itself. */
    if (kind == A2A_STATUS_UPDATE && !is_reply && link->stream &&
        a2a_state_of(jstr(jget(item, "status"), "state")) >= A2A_COMPLETED) {
        op_cancel(link->stream);
        return NULL;
    }
    if (kind == A2A_TASK)
        return take_task(link, item, is_reply);
    return kind == A2A_STATUS_UPDATE ? take_status(link, item, true) : mirror_update(&link->mirror, item);
}
