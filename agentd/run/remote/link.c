/* A2A promises nothing for a message that is sent twice, so none is: each is on record as sent before it
 * leaves, and after any doubt the task itself is asked how it stands. */
#include "agentd/run/question.h"
#include "agentd/run/remote/endpoint.h"
#include "agentd/run/remote/task.h"
#include "agentd/run/thread.h"
#include "lib/base/json_mend.h"
#include "lib/base/log.h"
#include "lib/base/redact.h"
#include "lib/net/jsonrpc.h"

enum { LONGEST_POLL_MS = 2000, SEARCHED_TASKS = 100, LATE_REPLY_MS = 30000 };

static bool is_named_by(const json_t *remote, const Child *child) {
    return jstr_is(child->started, "remote", id_hash_text(jstr_or(remote, "url", "")).text);
}

/* {url, headers?}, or NULL if the agentfile no longer has that address. */
static const json_t *address_of(const Link *link) {
    const Child *child = link->child;
    if (is_named_by(link_peer(link), child))
        return link_peer(link);
    const Config *configs[] = {config_current(), link->run->config};
    for (size_t i = 0; i < COUNT(configs); i++)
        EACH_ITEM(jget(configs[i]->settings, "toolsets"), toolset)
            if (jstr_is(toolset, "type", "a2a") && is_named_by(toolset, child) &&
                text_is(jstr_or(toolset, "name", "a2a"), child->agent))
                return toolset;
    return NULL;
}

/* Takes `err`. */
static void abandon(RemoteLink *link, Error *err) {
    const Child *child = link->base.child;
    if (child->loose)
        log_warn(link->base.run->trace_id, "could not cancel the task of %s: %s", child->agent, err->message);
    if (child->ended) {
        link_release(&link->base);
        error_free(err);
    } else {
        remote_give_up(link, err);
    }
}

/* Every call ends here. Takes `err`. */
static void call_ended(RemoteLink *link, Error *err) {
    Link *base = &link->base;
    if (op_stopped(&base->op) || error_is(err, ERR_CANCELLED))
        error_free(err);
    else if (!err)
        link_note_contact(base);
    else if ((err = link_note_outage(base, err)))
        abandon(link, err);
    run_changed(base->run);
}

static Op *call(RemoteLink *link, A2aMethod method, json_t *params, SseHandler *on_event, OpDone *done) {
    EndpointCall what = {method, params, run_traceparent(link->base.run), on_event};
    return endpoint_call_start(link->endpoint, what, THEN(&link->base, done));
}

static json_t *task_params(const RemoteLink *link) {
    return json_pack("{s:O}", "id", jget(link->facts, "task"));
}

static void endpoint_found(Error *err, json_t *endpoint, void *user) {
    RemoteLink *link = user;
    link->call = NULL;
    link->endpoint = endpoint;
    call_ended(link, err);
}

static void find_endpoint(RemoteLink *link) {
    const json_t *address = address_of(&link->base);
    Then then = THEN(&link->base, endpoint_found);
    link->call = address ? endpoint_find_start(address, then)
                         : op_return(error_new(ERR_NOT_FOUND, "its address is no longer in the agentfile"),
                                     NULL, then);
}

static Error *take(RemoteLink *link, const json_t *result, bool is_reply) {
    return result && !op_stopped(&link->base.op) && link->base.run->is_live
               ? remote_take(link, result, is_reply)
               : NULL;
}

static Error *take_event(RemoteLink *link, const SseEvent *event, bool is_reply) {
    if (!event->length)
        return NULL;
    AUTO(json_t) response = NULL;
    const json_t *result = NULL;
    Error *err =
        json_parse_reply(event->data, event->length, &response) ?: endpoint_result(response, &result);
    if (!err && link->base.down_since_ms)
        link_note_contact(&link->base);
    return err ?: take(link, result, is_reply);
}

static Error *reply_arrived(const SseEvent *event, void *link) {
    return take_event(link, event, true);
}

static Error *update_arrived(const SseEvent *event, void *link) {
    return take_event(link, event, false);
}

static void message_ended(Error *err, json_t *taken, void *user) {
    AUTO(json_t) result = taken;
    RemoteLink *link = user;
    link->stream = link->call = NULL;
    bool is_answer = jint(link->facts, "sent") > 1;
    if (err && text_is(err->code, ENDPOINT_NOT_TAKEN) && !op_stopped(&link->base.op)) {
        remote_note(link, json_pack("{s:I}", "sent", (json_int_t)jint(link->facts, "sent") - 1));
    } else if (is_answer && jsonrpc_error_number(err)) { /* the task will tell whether it still asks */
        free(link->refusal);
        link->refusal = xstrdup(err->message);
        error_free(MOVE(err));
    } else if (jsonrpc_error_number(err) && !jget(link->facts, "task") && !link->base.child->ended) {
        remote_note(link, json_pack("{s:i}", "sent", 0)); /* there is nothing to cancel */
    }
    call_ended(link, err ?: take(link, result, true));
}

/* What a remote agent can use of a conversation is its words. */
static void add_conversation(Buf *text, const json_t *messages) {
    AUTO(json_t) spoken = json_array();
    EACH_ITEM(messages, message)
        if (!text_is_blank(jstr(message, "text")))
            json_array_append(spoken, message);
    bool is_one_request = json_array_size(spoken) == 1 && jstr_is(json_array_get(spoken, 0), "role", "user");
    if (json_array_size(spoken) && !is_one_request)
        buf_puts(text, "You are taking over this conversation. Answer the user.");
    EACH_ITEM(spoken, message) {
        if (!is_one_request)
            buf_printf(text, "\n\n%s: ", jstr_is(message, "role", "user") ? "User" : "Assistant");
        buf_puts(text, jstr(message, "text"));
    }
}

static void add_value(Buf *text, const json_t *value) {
    if (json_is_string(value))
        buf_add(text, json_string_value(value), json_string_length(value));
    else
        buf_json(text, value);
}

static void add_request(Buf *text, const json_t *request) {
    add_conversation(text, jget(request, "conversation"));
    if (!text->length)
        add_value(text, jget(request, "message"));
    if (json_object_size(jget(request, "context"))) {
        buf_puts(text, "\n\nContext:\n");
        buf_json(text, jget(request, "context"));
    }
}

static json_t *next_message(const RemoteLink *link) {
    const Run *run = link->base.run;
    const Child *child = link->base.child;
    const json_t *request = jget(child->started, "request"), *context = jget(link->facts, "context");
    AUTO(char) id = remote_message_id(link, jint(link->facts, "asked"));
    AUTO_BUF text = {0};
    AUTO_BUF clean = {0};
    if (jint(link->facts, "asked"))
        add_value(&text, jget(question_answer(run, id), "answer"));
    else
        add_request(&text, request);
    redact_add(&clean, buf_text(&text), text.length, false);
    if (!context && jget(request, "conversation"))
        context = thread_recall(run, jstr(child->started, "remote"));
    json_t *ids = json_pack("{s:s, s:O*, s:O*}", "messageId", id, "taskId", jget(link->facts, "task"),
                            "contextId", context);
    return a2a_message(false, json_textn(buf_text(&clean), clean.length), ids,
                       jbool(link->endpoint, "legacy"));
}

static void send_message(RemoteLink *link) {
    json_t *params = json_pack("{s:o}", "message", next_message(link));
    link->is_cleared_to_send = link->is_current = false;
    if (jbool(link->endpoint, "streams")) {
        link->stream = call(link, A2A_STREAM, params, reply_arrived, message_ended);
        return;
    }
    /* The first reply is wanted at once, for the task's id. An answer's must not show the old question. */
    bool waits = jget(link->facts, "task");
    jset(params, "configuration",
         jbool(link->endpoint, "legacy") ? json_pack("{s:b}", "blocking", waits)
                                         : json_pack("{s:b}", "returnImmediately", !waits));
    link->stream = call(link, A2A_SEND, params, NULL, message_ended);
}

static void clear_to_send(RemoteLink *link) {
    link->is_cleared_to_send = true;
    remote_note(link, json_pack("{s:I}", "sent", (json_int_t)jint(link->facts, "asked") + 1));
}

static void looked(Error *err, json_t *taken, void *user) {
    AUTO(json_t) task = taken;
    RemoteLink *link = user;
    int64_t asked = jint(link->facts, "asked");
    link->call = NULL;
    call_ended(link, err ?: take(link, task, false));
    link->is_current = task && asked == jint(link->facts, "asked");
    if (task && !remote_awaits_answer(link) && !link->base.child->ended)
        link_pause(&link->base, LONGEST_POLL_MS);
}

static void subscription_ended(Error *err, json_t *result, void *user) {
    RemoteLink *link = user;
    json_decref(result);
    link->stream = NULL;
    /* It may just have ended, or have no stream to give after a restart of its own. */
    link->cannot_stream = err && !link_fault_may_pass(err);
    error_free(err);
    run_changed(link->base.run);
}

static void follow(RemoteLink *link) {
    bool subscribes = link->is_current && jbool(link->endpoint, "streams") && !link->cannot_stream;
    link->is_current = false;
    if (subscribes)
        link->stream = call(link, A2A_SUBSCRIBE, task_params(link), update_arrived, subscription_ended);
    else
        link->call = call(link, A2A_GET, task_params(link), NULL, looked);
}

static Error *outcome_unknown(void) {
    return error_code(error_new(ERR_FAILED,
                                "the connection was lost before it named a task, so the outcome is "
                                "unknown. The message was not sent again. Check whether it took "
                                "effect before you repeat it."),
                      "outcome_unknown");
}

static void searched(Error *err, json_t *taken, void *user) {
    AUTO(json_t) page = taken;
    RemoteLink *link = user;
    AUTO(char) id = remote_message_id(link, 0);
    const json_t *found = NULL;
    link->call = NULL;
    EACH_ITEM(jget(page, "tasks"), task)
        EACH_ITEM(jget(task, "history"), message)
            found = jstr_is(message, "messageId", id) ? task : found;
    if (!link_fault_may_pass(err)) {
        error_free(err);
        /* Only its ids: a listed task has no artifacts. */
        AUTO(json_t) ids = json_pack("{s:{s:O*, s:O*}}", "task", "id", jget(found, "id"), "contextId",
                                     jget(found, "contextId"));
        err = found ? take(link, ids, false) : outcome_unknown();
    }
    call_ended(link, err);
}

/* The first message may have arrived, but no reply did. Its task, if any, is among the latest. */
static void search(RemoteLink *link) {
    if (jbool(link->endpoint, "legacy"))
        abandon(link, outcome_unknown());
    else
        link->call = call(link, A2A_LIST, json_pack("{s:i}", "pageSize", SEARCHED_TASKS), NULL, searched);
}

static void cancel_ended(Error *err, json_t *result, void *user) {
    RemoteLink *link = user;
    link->call = NULL;
    link->cancel_sent = !link_fault_may_pass(err);
    if (jsonrpc_error_number(err) == A2A_NOT_CANCELABLE)
        error_free(MOVE(err));
    json_decref(result);
    call_ended(link, err);
}

static void stop_waiting(void *user) {
    RemoteLink *link = user;
    const Child *child = link->base.child;
    if (child->ended)
        return;
    remote_give_up(link, error_from_json(ERR_CANCELLED, child->stop));
    if (link->stream)
        op_limit(link->stream, LATE_REPLY_MS, error_new(ERR_CANCELLED, "cancelled"));
}

/* Returns true if there is nothing to cancel, or no more. */
static bool is_stopped(RemoteLink *link) {
    bool has_task = jget(link->facts, "task");
    if (link->cancel_sent || jint(link->facts, "sent") == link->is_cleared_to_send)
        return true;
    if (link->call || link->base.pause || (link->stream && !has_task)) /* the reply will name it */
        return false;
    if (!link->endpoint)
        find_endpoint(link);
    else if (has_task)
        link->call = call(link, A2A_CANCEL, task_params(link), NULL, cancel_ended);
    else
        search(link);
    return false;
}

static void pass_answer_on(RemoteLink *link) {
    AUTO(char) key = remote_message_id(link, jint(link->facts, "asked"));
    const json_t *answer = question_answer(link->base.run, key);
    if (!answer)
        link->is_current = false;
    else if (!jget(answer, "answer"))
        remote_give_up(link, question_refusal(answer, "the user declined to answer its question"));
    else if (!link->endpoint)
        find_endpoint(link);
    else if (link->is_current)
        clear_to_send(link);
    else
        follow(link);
}

static void work(RemoteLink *link) {
    if (link->is_cleared_to_send) {
        if (link->base.run->synced >= link->facts_place)
            send_message(link);
    } else if (remote_awaits_answer(link)) {
        pass_answer_on(link);
    } else if (!link->endpoint) {
        find_endpoint(link);
    } else if (!jint(link->facts, "sent")) {
        clear_to_send(link);
    } else if (jget(link->facts, "task")) {
        follow(link);
    } else {
        search(link);
    }
}

static void advance(Link *base) {
    RemoteLink *link = (RemoteLink *)base;
    const Child *child = base->child;
    if (child->loose) {
        if (is_stopped(link))
            link_release(base);
    } else if (child->ended) {
        op_finish(&base->op, NULL, NULL);
    } else if (child->stop) {
        link_await_stop(base, stop_waiting);
        if (is_stopped(link))
            stop_waiting(link);
    } else if (link->stream && remote_awaits_answer(link)) {
        op_cancel(link->stream); /* a person may take days */
    } else if (!link->stream && !link->call && !base->pause) {
        work(link);
    }
}

static void open_link(Link *base) {
    RemoteLink *link = (RemoteLink *)base;
    const json_t *records = base->run->state.records;
    link->facts = json_object();
    for (size_t place = base->child->started_place; place < json_array_size(records); place++)
        if (jstr_is(json_array_get(records, place), "child", base->child->trace_id))
            json_object_update(link->facts, jget(json_array_get(records, place), "facts"));
    mirror_open(&link->mirror, base->run, base->child);
}

static void clear(void *self) {
    RemoteLink *link = self;
    link_clear(&link->base);
    mirror_clear(&link->mirror);
    json_decref(link->facts);
    json_decref(link->endpoint);
    free(link->refusal);
}

const LinkKind remote_link = {{.size = sizeof(RemoteLink), .clear = clear}, open_link, advance};
