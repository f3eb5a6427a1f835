#include "swarmctl/client/question.h"

#include "lib/base/json_schema.h"
#include "lib/net/url.h"
#include "swarmctl/terminal/line.h"
#include "swarmctl/terminal/output.h"

static bool is_approval(const json_t *question) {
    return !jstr_is(question, "kind", "input");
}

/* Every line is indented, so that none can pass for ours. */
static void show_block(const char *indent, const char *text) {
    AUTO(char) copy = xstrdup(text);
    for (char *rest = copy, *line; (line = strsep(&rest, "\n")) && (rest || *line);)
        output(stderr, PLAIN, "%s%s\n", indent, line);
}

static char *spelled_out(const json_t *value) {
    AUTO(char) pretty = json_string_length(value) ? NULL : json_pretty(value);
    Buf shown = {0};
    text_add_spelled_out(&shown, pretty ?: json_string_value(value),
                         pretty ? strlen(pretty) : json_string_length(value));
    return buf_take(&shown);
}

static void show_argument(const char *name, const json_t *value) {
    AUTO(char) text = spelled_out(value);
    AUTO_BUF label = {0};
    text_add_excerpt(&label, name, strlen(name));
    output(stderr, BOLD, "    %s:", buf_text(&label));
    output(stderr, PLAIN, "%s", strchr(text, '\n') ? "\n" : "");
    show_block(strchr(text, '\n') ? "      │ " : " ", text);
}

void question_show(const json_t *question) {
    const char *agent = jstr_or(question, "agent", "an agent"), *tool = jstr_or(question, "tool", "a tool");
    const char *host = jstr(question, "host");
    if (host)
        output(stderr, YELLOW, "? %s wants to connect to %s", agent, host);
    else
        output(stderr, YELLOW, is_approval(question) ? "? %s wants to call %s" : "? %s asks, through %s",
               agent, tool);
    fputc('\n', stderr);
    show_block("    ", jstr_or(question, "message", ""));
    if (is_approval(question) && !host)
        EACH_MEMBER(jget(question, "arguments"), name, value)
            show_argument(name, value);
}

void question_show_commands(const json_t *question, const char *options) {
    const char *id = jstr_or(question, "id", "");
    AUTO(char) schema = jget(question, "schema") ? json_compact(jget(question, "schema")) : NULL;
    if (schema)
        output(stderr, DIM, "    the answer must fit %s\n", schema);
    if (is_approval(question))
        output_progress("  swarmctl approve %s%s", id, options);
    else
        output_progress("  swarmctl answer %s TEXT%s", id, options);
    output_progress("  swarmctl deny %s%s", id, options);
}

static bool is_word(const char *typed, const char *word) {
    typed += strspn(typed, " ");
    size_t length = strcspn(typed, " ");
    return (length == 1 || length == strlen(word)) && strncasecmp(typed, word, length) == 0 &&
           text_is_blank(typed + length);
}

Error *question_parse_answer(const char *text, const json_t *schema, json_t **answer) {
    AUTO(json_t) value = json_text(text);
    AUTO(Error) misfit = schema ? json_schema_check(schema, value) : NULL;
    if (!misfit) {
        *answer = MOVE(value);
        return NULL;
    }
    AUTO(json_t) parsed = NULL;
    if (is_word(text, "yes") || is_word(text, "no"))
        parsed = json_boolean(is_word(text, "yes"));
    else
        error_free(json_parse(text, strlen(text), &parsed));
    Error *err = parsed ? json_schema_check(schema, parsed) : MOVE(misfit);
    if (!err)
        *answer = MOVE(parsed);
    return error_wrap(err, "that answer does not fit");
}

static Error *read_reply(const char *prompt, char **line) {
    Error *err = line_read(prompt, NULL, line);
    return err || *line ? err : error_new(ERR_WAITING, "no answer was given");
}

static Error *ask_approval(const json_t *question, json_t **reply) {
    for (;;) {
        AUTO(char) choice = NULL;
        AUTO(char) reason = NULL;
        Error *err = read_reply("Allow it? [y]es, [n]o, [a]lways for this agent in this thread: ", &choice);
        if (err || (is_word(choice, "no") && (err = read_reply("Reason (optional): ", &reason))))
            return err;
        if (reason)
            *reply = json_pack("{s:b, s:o*}", "approve", false, "reason",
                               text_is_blank(reason) ? NULL : json_text(reason));
        else if (is_word(choice, "yes") || is_word(choice, "always"))
            *reply = json_pack("{s:b, s:b}", "approve", true, "always", is_word(choice, "always"));
        else
            continue;
        return NULL;
    }
}

static void show_expectation(const json_t *schema) {
    AUTO(char) choices = jget(schema, "enum") ? json_compact(jget(schema, "enum")) : NULL;
    if (jstr(schema, "description"))
        show_block("    ", jstr(schema, "description"));
    if (choices)
        output(stderr, DIM, "    one of %s\n", choices);
    else if (jstr(schema, "type") && !jstr_is(schema, "type", "string"))
        output(stderr, DIM, "    %s\n",
               jstr_is(schema, "type", "boolean") ? "yes or no" : jstr(schema, "type"));
}

/* `*value` stays NULL if an optional one is left out. */
static Error *ask_value(const char *name, const json_t *schema, bool optional, json_t **value) {
    AUTO_BUF prompt = {0};
    text_add_excerpt(&prompt, name, 60);
    buf_puts(&prompt, optional ? " (optional): " : ": ");
    show_expectation(schema);
    while (!*value) {
        AUTO(char) typed = NULL;
        Error *err = read_reply(prompt.data, &typed);
        if (err || (optional && text_is_blank(typed)))
            return err;
        AUTO(Error) misfit = text_is_blank(typed) ? NULL : question_parse_answer(typed, schema, value);
        if (misfit)
            output(stderr, RED, "%s\n", misfit->message);
    }
    return NULL;
}

static Error *ask_input(const json_t *schema, json_t **reply) {
    AUTO(json_t) answer = jget(schema, "properties") ? json_object() : NULL;
    Error *err = answer ? NULL : ask_value("Answer", schema, false, &answer);
    EACH_MEMBER(jget(schema, "properties"), name, property) {
        json_t *value = NULL;
        err = err ?: ask_value(name, property, !json_array_has(jget(schema, "required"), name), &value);
        if (value)
            json_object_set_new(answer, name, value);
    }
    if (!err)
        *reply = json_pack("{s:O}", "answer", answer);
    return err;
}

Error *question_ask(const json_t *question, json_t **reply) {
    line_discard_typed(); /* what was typed before it appeared is no answer to it */
    question_show(question);
    return is_approval(question) ? ask_approval(question, reply) : ask_input(jget(question, "schema"), reply);
}

Error *question_settle(const Client *client, const char *id, const json_t *reply) {
    AUTO(char) escaped = url_escape(id);
    return client_call(client, NULL, reply, NULL, "/questions/%s", escaped);
}

/* A run hears of an answer a little after the run below it that asked. One that cannot be reached is taken to
 * be waiting still. */
static Error *keep_if_open(const Client *client, const json_t *run, json_t *question, json_t *open) {
    AUTO(json_t) asker = NULL;
    const char *asker_id = jstr_or(question, "trace_id", "");
    AUTO(Error) err = jstr_is(run, "trace_id", asker_id)
                          ? NULL
                          : client_call(client, NULL, NULL, &asker, "/runs/%s", asker_id);
    bool is_open = !asker;
    EACH_ITEM(jget(asker, "questions"), own)
        is_open = is_open || jstr_is(own, "id", jstr(question, "id"));
    if (is_open)
        json_array_append(open, question);
    return error_is(err, ERR_INTERRUPTED) ? MOVE(err) : NULL;
}

Error *question_fetch_open(const Client *client, Id trace_id, size_t most, json_t **out) {
    AUTO(json_t) run = NULL;
    AUTO(json_t) open = json_array();
    Error *err = client_call(client, NULL, NULL, &run, "/runs/%s", trace_id.text);
    EACH_ITEM(jget(run, "questions"), question)
        if (!err && json_array_size(open) < most)
            err = keep_if_open(client, run, question, open);
    if (err)
        return err;
    json_object_set(run, "questions", open);
    *out = MOVE(run);
    return NULL;
}
