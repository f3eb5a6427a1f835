/* A server's question, put to whoever watches the run. */
#include "agentd/run/question.h"
#include "agentd/tools/mcp/session.h"
#include "lib/base/json_schema.h"
#include "lib/base/sequence.h"

enum { MAX_TRIES = 3 };

typedef struct {
    Sequence sequence;
    const ToolCall *call;
    char *message;
    json_t *schema; /* NULL if the person need only agree */
    bool is_link;
    unsigned tries;
    Error *fault; /* of the last answer */
} Elicitation;

/* JSON's true or false for a yes or no, else NULL. */
static json_t *as_truth(const json_t *answer) {
    static const char *const words[] = {"yes", "no", "y", "n", "true", "false", "ok", "cancel"};
    for (size_t i = 0; json_is_string(answer) && i < COUNT(words); i++)
        if (strcasecmp(json_string_value(answer), words[i]) == 0)
            return json_boolean(i % 2 == 0);
    return json_is_boolean(answer) ? (json_t *)answer : NULL;
}

/* A form with one field takes that field's value, as a person would type it. */
static json_t *as_form(const json_t *schema, const json_t *answer) {
    AUTO(json_t) parsed = NULL;
    if (json_is_string(answer))
        error_free(json_parse(json_string_value(answer), json_string_length(answer), &parsed));
    json_t *fields = jget(schema, "properties");
    if (json_is_object(answer) || json_is_object(parsed) || json_object_size(fields) != 1)
        return json_share(parsed ?: answer);
    const char *name = json_object_iter_key(json_object_iter(fields));
    if (jstr_is(jget(fields, name), "type", "boolean") && as_truth(answer))
        return json_pack("{s:O}", name, as_truth(answer));
    bool wants_text = jstr_is(jget(fields, name), "type", "string");
    return json_pack("{s:O}", name, parsed && !wants_text ? parsed : answer);
}

static Op *ask(void *user) {
    const Elicitation *self = user;
    json_t *message =
        self->fault ? json_textf("%s\nThe last answer did not fit: %s", self->message, self->fault->message)
                    : json_text(self->message);
    AUTO(json_t) question = json_pack("{s:o, s:O*}", "message", message, "schema", self->schema);
    return question_ask_start(self->call, question, NEXT_ANYWAY(user));
}

static Op *conclude(Elicitation *self, const char *action, const json_t *content) {
    return sequence_end(self, NULL, json_pack("{s:s, s:O*}", "action", action, "content", content));
}

static Op *take_answer(void *user) {
    Elicitation *self = user;
    const json_t *answer = self->sequence.last;
    if (error_is(self->sequence.failure, ERR_FORBIDDEN))
        return conclude(self, "decline", NULL);
    if (self->sequence.failure)
        return sequence_end(self, MOVE(self->sequence.failure), NULL);
    const json_t *agrees = self->schema ? json_true() : as_truth(answer);
    if (json_is_false(agrees))
        return conclude(self, "decline", NULL);
    AUTO(json_t) form = self->schema ? as_form(self->schema, answer) : json_object();
    error_free(MOVE(self->fault));
    if (!agrees)
        self->fault = error_new(ERR_INVALID, "answer yes or no");
    else if (self->schema)
        self->fault = json_schema_check(self->schema, form);
    if (!self->fault)
        return conclude(self, "accept", self->is_link ? NULL : form);
    return ++self->tries < MAX_TRIES ? sequence_repeat(self, NULL) : conclude(self, "cancel", NULL);
}

static void elicitation_clear(void *user) {
    Elicitation *self = user;
    free(self->message);
    json_decref(self->schema);
    error_free(self->fault);
}

Op *mcp_elicit_start(const ToolCall *call, const json_t *params, Then then) {
    static Step *const steps[] = {ask, take_answer, NULL};
    Elicitation *self = sequence_new(sizeof *self, elicitation_clear, then);
    const json_t *schema = jget(params, "requestedSchema");
    self->call = call;
    self->is_link = jstr_is(params, "mode", "url");
    self->message =
        xformat("%s asks: %s%s%s", ((Connector *)call->toolset)->label, jstr_or(params, "message", ""),
                self->is_link ? "\nAnswer yes if you will open this address: " : "",
                self->is_link ? jstr_or(params, "url", "") : "");
    if (json_object_size(jget(schema, "properties")) && !self->is_link)
        self->schema = json_share(schema);
    return sequence_run(self, steps);
}
