/* POST /ag-ui: reads AG-UI's input. stream.c gives the events. */
#include "agentd/adapters/adapter.h"
#include "agentd/adapters/ag_ui/stream.h"
#include "agentd/adapters/chat_messages.h"
#include "agentd/api/openapi.h"

DESCRIBE_ROUTES(ag_ui, "agentd/adapters/ag_ui/input.api.json");

typedef struct {
    Op op;
    Request *request;
    Run *run;
    Id resumed; /* the run that the interrupts came from */
    size_t place;
} Input;

static Error *add_context(json_t *body, const json_t *items) {
    if (items && !json_is_array(items))
        return error_new(ERR_INVALID, "\"context\" must be a list");
    AUTO_BUF text = {0};
    buf_puts(&text, jstr_or(body, "context", ""));
    EACH_ITEM(items, item) {
        if (!jstr(item, "value"))
            return error_new(ERR_INVALID, "context[%zu] needs a \"value\", as text", item_index);
        buf_printf(&text, "%s%s: %s", text.length ? "\n" : "", jstr_or(item, "description", ""),
                   jstr(item, "value"));
    }
    jset(body, "context", text.length ? json_textn(text.data, text.length) : NULL);
    return NULL;
}

static Error *read_message(const json_t *input, json_t **body) {
    Error *err =
        chat_messages_to_body(jget(input, "messages"), body) ?: add_context(*body, jget(input, "context"));
    if (!err)
        jset(*body, "thread_id", json_incref(jget(input, "threadId")));
    return err;
}

static json_t *reply_in(const json_t *entry, bool is_approval) {
    json_t *payload = jget(entry, "payload");
    if (jstr_is(entry, "status", "cancelled"))
        return json_pack("{s:b}", "approve", false);
    if (!is_approval)
        return json_pack("{s:O*}", "answer", payload);
    return json_pack("{s:O*, s:s*}", "approve", jget(payload, "approved") ?: payload, "reason",
                     jstr(payload, "reason"));
}

static Error *read_answer(Input *self, const json_t *entry, json_t *answers) {
    AUTO(char) id = xstrdup(jstr_or(entry, "interruptId", ""));
    char *place = id;
    const char *kind = strsep(&place, "@"), *question = strsep(&place, "@"), *run = strsep(&place, "@");
    if (!place || !*place || place[strspn(place, "0123456789")] || !id_is_valid(run) ||
        (*self->resumed.text && !text_is(run, self->resumed.text)))
        return error_new(ERR_INVALID, "\"interruptId\" is not the id of one of this thread's interrupts");
    if (!jstr_is(entry, "status", "resolved") && !jstr_is(entry, "status", "cancelled"))
        return error_new(ERR_INVALID, "\"status\" must be resolved or cancelled");
    memcpy(self->resumed.text, run, sizeof self->resumed.text);
    self->place = MAX(self->place, strtoull(place, NULL, 10));
    jset(answers, question, reply_in(entry, text_is(kind, "approval")));
    return NULL;
}

static void entered(Error *err, json_t *nothing, void *user) {
    Input *self = user;
    json_decref(nothing);
    if (err || op_stopped(&self->op))
        op_finish(&self->op, err, NULL);
    else
        ag_ui_stream_start(self->request, self->run, self->place, THEN(self, op_forward));
}

static Error *enter(Input *self, const json_t *input) {
    const json_t *resume = jget(input, "resume");
    if (!jstr(input, "threadId") || !jstr(input, "runId") || !json_is_array(jget(input, "messages")))
        return error_new(ERR_INVALID,
                         "the body needs \"threadId\" and \"runId\", as text, and a list of \"messages\"");
    if (resume && !json_is_array(resume))
        return error_new(ERR_INVALID, "\"resume\" must be a list");
    AUTO(json_t) answers = json_array_size(resume) ? json_object() : NULL;
    AUTO(json_t) body = NULL;
    Error *err = answers ? NULL : read_message(input, &body);
    EACH_ITEM(resume, entry)
        err = err ?: error_wrap(read_answer(self, entry, answers), "resume[%zu]", entry_index);
    if (!err)
        adapter_enter_start(self->request,
                            &(AdapterRequest){answers, answers ? self->resumed.text : NULL, .body = body},
                            &self->run, THEN(self, entered));
    return err;
}

static void input_clear(void *self) {
    run_release(((Input *)self)->run);
}

static Op *ag_ui_start(Request *request, Then then) {
    static const OpType type = {.size = sizeof(Input), .clear = input_clear};
    Input *self = op_new(&type, then);
    self->request = request;
    Error *err = enter(self, request->body);
    if (err)
        op_finish(&self->op, err, NULL);
    return &self->op;
}

static const Route ag_ui = {"POST", "/ag-ui", ALLOW_USER, .is_adapter = true, .start = ag_ui_start};
TABLE_ROW(routes, ag_ui);
