/* Messages are numbered from 0: the request, then the answer to each question. So with `asked` questions put,
 * the last one awaits its answer for as long as `sent` is at most `asked`. A task's ids are learned once, and
 * an update of any other task is an error. The agent's words are redacted before they are shown or stored. */
#include "agentd/run/remote/task.h"

#include "agentd/run/question.h"
#include "agentd/run/thread.h"
#include "agentd/toolhost/transcript.h"
#include "lib/base/redact.h"

enum { MAX_ID_BYTES = 1024, MAX_QUESTION_BYTES = 16 * 1024, MAX_REASON_BYTES = 2000 };

static void record_facts(RemoteLink *link, RemoteFacts changes) {
    Record record = {.type = RECORD_REMOTE, .remote = {link->base.child->trace_id, changes}};
    link->facts_index = run_record(link->base.run, &record);
}

void remote_note_sent(RemoteLink *link, int64_t sent) {
    record_facts(link, (RemoteFacts){.sent = {true, sent}});
}

bool remote_may_have_task(const RemoteLink *link) {
    return link->facts->sent.value > (link->is_send_pending ? 1 : 0);
}

char *remote_message_id(const RemoteLink *link, int64_t number) {
    return xformat("%s-%lld", link->base.child->trace_id, (long long)number);
}

bool remote_awaits_answer(const RemoteLink *link) {
    return link->facts->asked.value && link->facts->asked.value >= link->facts->sent.value;
}

static void withdraw_question(RemoteLink *link) {
    AUTO(char) key = remote_message_id(link, link->facts->asked.value);
    question_withdraw(link->base.run, key);
}

void remote_give_up(RemoteLink *link, Error *why) {
    AUTO(Error) raw = why;
    AUTO(json_t) json = error_to_json(raw);
    AUTO(json_t) clean = redact_json(json);
    withdraw_question(link);
    mirror_flush(&link->mirror);
    child_give_up(link->base.run, link->base.child, error_from_json(raw->kind, clean),
                  remote_may_have_task(link));
}

static void add_words(Buf *text, const RemoteMessage *message, size_t limit) {
    AUTO_BUF clean = {0};
    transcript_excerpt(&clean, buf_text(&message->text), message->text.length, limit);
    text_add_printable(text, buf_text(&clean), clean.length);
}

static Id identity_of(const RemoteMessage *question) {
    AUTO_BUF text = {0};
    buf_puts(&text, question->id ?: "");
    buf_add(&text, buf_text(&question->text), question->text.length);
    return id_hash(buf_text(&text), text.length);
}

/* An answer goes only to the question that it was given for, so a question that has changed is put anew. */
static void ask(RemoteLink *link, const RemoteMessage *question, bool is_reply) {
    Id identity = identity_of(question);
    bool is_same = text_is(link->facts->question, identity.text);
    if (is_same && remote_awaits_answer(link))
        return;
    AUTO(char) refusal = MOVE(link->refusal);
    AUTO_BUF text = {0};
    if (is_same && !is_reply && refusal)
        buf_printf(&text, "(Your answer was refused: %.500s)\n", refusal);
    else if (is_same && !is_reply)
        buf_puts(&text, "(Your answer may not have arrived.)\n");
    add_words(&text, question, MAX_QUESTION_BYTES);
    withdraw_question(link);
    mirror_flush(&link->mirror);
    int64_t number = link->facts->asked.value + 1;
    AUTO(char) key = remote_message_id(link, number);
    question_ask_for(link->base.run, link->base.child, key,
                     text_is_blank(text.data) ? "It needs more input." : text.data);
    record_facts(link,
                 (RemoteFacts){.asked = {true, number}, .sent = {true, number}, .question = identity.text});
}

/* For a task that has ended, or cannot go on. NULL if it has completed. */
static Error *error_of(const RemoteUpdate *update) {
    static const char *const reasons[] = {
        [A2A_AUTH_REQUIRED] = "it needs credentials that its headers do not give",
        [A2A_FAILED] = "its task failed",
        [A2A_CANCELED] = "its task was cancelled",
        [A2A_REJECTED] = "it rejected the task",
    };
    if (update->state == A2A_COMPLETED)
        return NULL;
    AUTO_BUF words = {0};
    add_words(&words, &update->status_message, MAX_REASON_BYTES);
    bool is_cancelled = update->state == A2A_CANCELED;
    Error *err = error_new(is_cancelled ? ERR_CANCELLED : ERR_FAILED, "%s%s%s", reasons[update->state],
                           words.length ? ": " : "", buf_text(&words));
    return is_cancelled ? err : error_code(err, "remote_failed");
}

static void end(RemoteLink *link, const RemoteUpdate *last, Error *why_not) {
    withdraw_question(link);
    const ChildStart *start = link->base.child->start;
    if (link->facts->context && !why_not && start->conversation) /* for the thread's next message */
        thread_remember(link->base.run, start->remote, json_text(link->facts->context));
    mirror_end(&link->mirror, last, why_not);
}

static Error *take_status(RemoteLink *link, const RemoteUpdate *update, bool is_reply) {
    const RemoteMessage *message = &update->status_message;
    if (update->state >= A2A_COMPLETED) {
        end(link, update, error_of(update));
    } else if (update->state == A2A_AUTH_REQUIRED) {
        return error_of(update);
    } else if (update->state == A2A_INPUT_REQUIRED) {
        ask(link, message, is_reply);
    } else {
        if (remote_awaits_answer(link)) { /* somebody else has answered */
            withdraw_question(link);
            remote_note_sent(link, link->facts->asked.value + 1);
        }
        return message->is_from_agent ? mirror_message(&link->mirror, message) : NULL;
    }
    return NULL;
}

static Error *learn_ids(RemoteLink *link, const char *task, const char *context) {
    if (strlen(task ?: "") > MAX_ID_BYTES || strlen(context ?: "") > MAX_ID_BYTES)
        return error_new(ERR_FAILED, "it gave an id of more than %d bytes", MAX_ID_BYTES);
    task = text_is_blank(task) ? NULL : task;
    context = text_is_blank(context) ? NULL : context;
    if (link->facts->task && task && !text_is(link->facts->task, task))
        return error_new(ERR_FAILED, "it spoke of another task");
    if (!link->facts->task && (task || context))
        record_facts(link, (RemoteFacts){.task = task, .context = context});
    return NULL;
}

static Error *take_task(RemoteLink *link, const RemoteUpdate *task, bool is_reply) {
    Error *err = mirror_artifacts(&link->mirror, task);
    if (err)
        return err;
    /* The stream that an answer opens may start with the task as it stood before. */
    bool is_stale = is_reply && link->stream && task->state == A2A_INPUT_REQUIRED &&
                    text_is(link->facts->question, identity_of(&task->status_message).text);
    return is_stale ? NULL : take_status(link, task, is_reply);
}

Error *remote_take(RemoteLink *link, const RemoteUpdate *update, bool is_reply) {
    bool had_task = link->facts->task != NULL;
    Error *err = learn_ids(link, update->task_id, update->context_id);
    if (err || link->base.child->has_ended)
        return err;
    if (update->kind == A2A_MESSAGE && had_task && link->stream)
        return mirror_message(&link->mirror, &update->last_message);
    if (update->kind == A2A_MESSAGE) {
        end(link, update, NULL);
        return NULL;
    }
    if (!link->facts->task)
        return error_new(ERR_FAILED, "it gave its task no id");
    if (update->kind == A2A_TASK)
        return take_task(link, update, is_reply);
    if (update->kind == A2A_ARTIFACT_UPDATE)
        return mirror_artifacts(&link->mirror, update);
    /* A subscription may have missed a part of an artifact, so the end is read from the task itself. */
    if (!is_reply && link->stream && update->state >= A2A_COMPLETED) {
        op_cancel(link->stream);
        return NULL;
    }
    return take_status(link, update, true);
}
