#include "swarmctl/client/conversation.h"

#include <unistr.h>

#include "lib/spec/command.h"
#include "swarmctl/client/follow.h"
#include "swarmctl/terminal/line.h"
#include "swarmctl/terminal/output.h"

const Flag conversation_flags[] = {
    {"agent", 'a', "AGENT", "The agent to talk to (default: the entry agent)", false},
    {"message", 'm', "TEXT", "The message; - reads it from stdin", false},
    {"thread-id", 0, "THREAD", "Continue this conversation, or start one with this name", false},
    {"continue", 'c', NULL, "Continue your latest conversation with the agent", false},
    {"yolo", 0, NULL, "Skip approvals in the whole tree, but for ask and deny rules", false},
    {"timeout", 0, "DURATION", "Stop the tree after this long, such as 90s or 5m", false},
    {"events", 0, NULL, "Print the tree's events as JSON Lines", false},
    {0},
};

void conversation_clear(Conversation *conversation) {
    client_clear(&conversation->client);
    free(conversation->thread_id);
    json_decref(conversation->status);
    json_decref(conversation->started);
}

static Error *read_message(const json_t *args, size_t first, Buf *message) {
    if (jget(args, "message") && verb_operand(args, first))
        return error_remedy(
            error_new(ERR_INVALID, "there is both --message and \"%s\"", verb_operand(args, first)),
            "put the whole message in quotes");
    AUTO(char) given = jget(args, "message") ? xstrdup(jstr(args, "message")) : client_words(args, first);
    if ((jget(args, "message") || verb_operand(args, first)) && !text_is(given, "-")) {
        buf_puts(message, given);
        return NULL;
    }
    Error *err = line_read_all(message);
    if (text_after(buf_text(message), "\uFEFF"))
        buf_consume(message, strlen("\uFEFF"));
    while (message->length && strspn(message->data + message->length - 1, "\r\n"))
        buf_resize(message, message->length - 1);
    return err;
}

static Error *check_message(const Buf *message) {
    const char *text = buf_text(message);
    if (strlen(text) < message->length || u8_check((const uint8_t *)text, message->length))
        return error_remedy(error_new(ERR_INVALID, "the message is not UTF-8 text"), "convert it with iconv");
    if (text_is_blank(text))
        return error_remedy(error_new(ERR_INVALID, "the message is empty"),
                            "give it as an argument, with -m, or on stdin");
    return NULL;
}

static Error *check_flags(Conversation *conversation, const json_t *args) {
    const char *timeout = jstr(args, "timeout");
    if (jget(args, "thread-id") && jbool(args, "continue"))
        return error_new(ERR_INVALID, "--thread-id and --continue both choose the conversation: give one");
    if (jget(args, "thread-id") && text_is_blank(jstr(args, "thread-id")))
        return error_new(ERR_INVALID, "--thread-id is empty");
    Error *err = timeout ? error_wrap(duration_parse(timeout, &conversation->timeout_ms), "--timeout") : NULL;
    if (!err && timeout && !conversation->timeout_ms)
        return error_new(ERR_INVALID, "--timeout must be longer than 0");
    return err;
}

Error *conversation_prepare(Conversation *conversation, const json_t *args, size_t first, char **message) {
    conversation->client.args = args;
    conversation->started = json_array();
    Error *err = check_flags(conversation, args);
    if (err || (!jget(args, "message") && !verb_operand(args, first) && line_has_terminal()))
        return err;
    AUTO_BUF text = {0};
    err = read_message(args, first, &text) ?: check_message(&text);
    if (!err)
        *message = buf_take(&text);
    return err;
}

static Error *find_latest_thread(const Client *client, char **thread_id) {
    AUTO(json_t) runs = NULL;
    Error *err = client_list_runs(client, client_agent(client), "&top=true&mine=true", 1, &runs);
    *thread_id = xstrdup(jstr(json_array_get(runs, 0), "thread_id"));
    if (err || *thread_id)
        return err;
    return error_new(ERR_NOT_FOUND, "%s has no conversation to continue", client_agent(client));
}

Error *conversation_begin(Conversation *conversation) {
    const Client *client = &conversation->client;
    Error *err = client_check_agent(client);
    if (!err && jbool(client->args, "continue"))
        return find_latest_thread(client, &conversation->thread_id);
    conversation->thread_id = xstrdup(jstr(client->args, "thread-id") ?: id_new().text);
    return err;
}

Error *conversation_meet(Conversation *conversation) {
    const Client *client = &conversation->client;
    return conversation->status
               ? NULL
               : client_call(client, client_agent(client), NULL, &conversation->status, "/status");
}

static Error *expand(Conversation *conversation, const char *message, char **expanded) {
    AUTO(char) name = command_name(message);
    Error *err = name ? conversation_meet(conversation) : NULL;
    const json_t *command = name ? jget(jget(conversation->status, "commands"), name) : NULL;
    *expanded = command ? command_expand(jstr_or(command, "instruction", ""), message + 1 + strlen(name))
                        : xstrdup(message);
    return err;
}

Error *conversation_send(Conversation *conversation, const char *message) {
    Client *client = &conversation->client;
    AUTO(char) text = NULL;
    Error *err = expand(conversation, message, &text);
    if (err)
        return err;
    AUTO(json_t) body =
        json_pack("{s:o, s:o}", "message", json_text(text), "thread_id", json_text(conversation->thread_id));
    if (jbool(client->args, "yolo"))
        json_object_set_new(body, "yolo", json_true());
    if (conversation->timeout_ms)
        json_object_set_new(body, "timeout_s", json_real((double)conversation->timeout_ms / 1000));
    Id trace_id = {0};
    err = follow_new_run(client, body, &trace_id);
    if (*trace_id.text)
        json_array_append_new(conversation->started, json_string(trace_id.text));
    return err;
}
