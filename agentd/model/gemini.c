/* Gemini's generateContent. */
#include "agentd/model/protocol.h"
#include "agentd/model/wire.h"
#include "lib/net/url.h"

static char *path(const json_t *model) {
    const char *name = jstr(model, "model");
    AUTO(char) escaped = url_escape(text_after(name, "models/") ?: name);
    return xformat("/v1beta/models/%s:streamGenerateContent?alt=sse", escaped);
}

static json_t *thinking_config(const json_t *model, const json_t *thinking) {
    const char *effort = jstr(thinking, "effort");
    json_t *config = json_pack("{s:b}", "includeThoughts", !text_is(effort, "none"));
    if (!jstr_is(model, "thinking_style", "level"))
        copy_member(config, "thinkingBudget", thinking, "tokens");
    else if (effort)
        json_object_set_new(config, "thinkingLevel",
                            json_string(text_is(effort, "none") ? "minimal" : effort));
    return config;
}

static void prepare(const Setup *setup, json_t *body, json_t *headers) {
    static const char *const names[][2] = {
        {"maxOutputTokens", "max_tokens"},
        {"temperature", "temperature"},
        {"topP", "top_p"},
        {"topK", "top_k"},
        {"frequencyPenalty", "frequency_penalty"},
        {"presencePenalty", "presence_penalty"},
    };
    const json_t *model = setup->model;
    json_t *config = member_object(body, "generationConfig");
    for (size_t i = 0; i < COUNT(names); i++)
        copy_member(config, names[i][0], model, names[i][1]);
    if (jget(model, "thinking"))
        json_object_set_new(config, "thinkingConfig", thinking_config(model, jget(model, "thinking")));
    if (setup->output) {
        json_object_set_new(config, "responseMimeType", json_string("application/json"));
        copy_member(config, "responseJsonSchema", setup->output, "schema");
    }
    if (!setup->tools)
        return;
    json_t *functions = json_array();
    EACH_ITEM(setup->tools, tool)
        json_array_append_new(functions, json_pack("{s:O, s:O, s:O}", "name", jget(tool, "name"),
                                                   "description", jget(tool, "description"),
                                                   "parametersJsonSchema", jget(tool, "parameters")));
    json_object_set_new(body, "tools", json_pack("[{s:o}]", "functionDeclarations", functions));
}

static void open_messages(Buf *out, const json_t *model, const char *system) {
    wire(out, system ? "'systemInstruction':{'parts':[{'text':%s}]},'contents':[" : "'contents':[", system);
}

static void write_message(Buf *out, const WireMessage *message) {
    bool from_model = message->role == ROLE_ASSISTANT;
    if (from_model && message->native) {
        wire(out, "{'role':'model','parts':%j},", message->native);
        return;
    }
    wire(out, "{'role':%s,'parts':[", from_model ? "model" : "user");
    if (message->text)
        wire(out, "{'text':%j},", message->text);
    EACH_ITEM(message->calls, call) {
        wire(out, "{'functionCall':{'id':%j,'name':%j,'args':%j},", jget(call, "id"), jget(call, "name"),
             jget(call, "arguments"));
        if (call_index == 0 && jbool(message->model, "signed_calls"))
            wire(out, "'thoughtSignature':%s", FOREIGN_SIGNATURE);
        wire(out, "},");
    }
    EACH_ITEM(message->results, result)
        wire(out, "{'functionResponse':{'id':%j,'name':%j,'response':{%s:%j}}},", jget(result, "id"),
             jget(result, "name"), jbool(result, "failed") ? "error" : "output", jget(result, "text"));
    wire(out, "]},");
}

/* Unsigned pieces of text are joined; a signature stays on the very part that carried it. */
static void read_part(Draft *draft, const json_t *given) {
    const json_t *call = jget(given, "functionCall"), *signature = jget(given, "thoughtSignature");
    DraftKind kind = jbool(given, "thought") ? DRAFT_REASONING : DRAFT_TEXT;
    DraftPart *part = draft->count ? draft->parts[draft->count - 1] : NULL;
    if (call) {
        part = draft_add_call(draft, 0, jstr(call, "id"), jstr(call, "name"));
        buf_json(&part->text, jget(call, "args"));
    } else {
        if (!part || part->kind != kind || part->signature.length || signature)
            part = draft_add(draft, kind, 0);
        draft_say(draft, kind == DRAFT_TEXT ? DELTA_TEXT : DELTA_REASONING, part, jget(given, "text"));
    }
    buf_add_string(&part->signature, signature);
}

static Error *read_event(Draft *draft, const json_t *event) {
    const json_t *candidate = json_array_get(jget(event, "candidates"), 0),
                 *usage = jget(event, "usageMetadata");
    if (jget(usage, "promptTokenCount"))
        draft->tokens = (Tokens){
            .input = usage_count(usage, "promptTokenCount", 0),
            .output =
                usage_count(usage, "candidatesTokenCount", 0) + usage_count(usage, "thoughtsTokenCount", 0),
            .cached = usage_count(usage, "cachedContentTokenCount", 0),
        };
    EACH_ITEM(jget(jget(candidate, "content"), "parts"), part)
        read_part(draft, part);
    const char *blocked = jstr(jget(event, "promptFeedback"), "blockReason");
    if (blocked) {
        error_free(draft_stop(draft, blocked)); /* whatever the word, it is a refusal */
        draft->stop = STOP_REFUSED;
    }
    const char *reason = blocked ? "refusal" : jstr(candidate, "finishReason");
    draft->whole |= reason != NULL;
    return draft_stop(draft, reason);
}

static json_t *part_of(const DraftPart *part) {
    json_t *signature = part->signature.length ? buf_to_json(&part->signature) : NULL;
    if (part->kind == DRAFT_CALL)
        return json_pack("{s:{s:s, s:s, s:O}, s:o*}", "functionCall", "id", part->id, "name", part->name,
                         "args", part->arguments, "thoughtSignature", signature);
    if (!signature && (part->kind == DRAFT_REASONING || text_is_blank(part->text.data)))
        return NULL;
    return json_pack("{s:o, s:o*, s:o*}", "text", buf_to_json(&part->text), "thought",
                     part->kind == DRAFT_REASONING ? json_true() : NULL, "thoughtSignature", signature);
}

static json_t *native(const Draft *draft) {
    return draft_has_own(draft) ? draft_map(draft, part_of) : NULL;
}

static const Protocol gemini_protocol = {
    .name = "gemini",
    .path = path,
    .key_header = "x-goog-api-key",
    .prepare = prepare,
    .open = open_messages,
    .write = write_message,
    .read = read_event,
    .native = native,
};
TABLE_ROW(protocols, gemini_protocol);
