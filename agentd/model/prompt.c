#include "agentd/model/prompt.h"

#include "agentd/model/tokens.h"
#include "agentd/model/wire.h"
#include "lib/base/id.h"

#define ALPHANUMERIC "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789"

enum { ID_LIMIT = 40, SHORT_ID = 9, NAME_LIMIT = 64 };

static bool is_word(const char *text, size_t limit) {
    size_t length = strspn(text, ALPHANUMERIC "_-");
    return length && length <= limit && !text[length];
}

static bool is_legal_id(const json_t *model, const char *id) {
    if (jstr_is(model, "call_ids", "short"))
        return strlen(id) == SHORT_ID && strspn(id, ALPHANUMERIC) == SHORT_ID;
    return jstr_is(model, "call_ids", "any") ? *id : is_word(id, ID_LIMIT);
}

static json_t *sendable_text(const json_t *text, int64_t clip, const char *blank) {
    if (text_is_blank(json_string_value(text)))
        return json_string(blank);
    return clip ? tokens_clip(text, clip) : json_share(text);
}

/* Calls or results. An id that is replaced gets the same stand-in wherever it occurs. */
static json_t *sendable_items(const json_t *items, const json_t *model, bool keep_ids, int64_t clip) {
    json_t *sendable = NULL;
    EACH_ITEM(items, item) {
        json_t *copy = json_copy(item);
        const char *id = jstr_or(item, "id", "");
        if (!keep_ids && !is_legal_id(model, id))
            json_object_set_new(copy, "id", json_stringn(id_hash_text(id).text, SHORT_ID));
        if (!is_word(jstr_or(item, "name", ""), NAME_LIMIT))
            json_object_set_new(copy, "name", json_string("unknown_tool"));
        if (!jget(item, "arguments"))
            json_object_set_new(copy, "text", sendable_text(jget(item, "text"), clip, "(no output)"));
        json_array_append_new(sendable = sendable ?: json_array(), copy);
    }
    return sendable;
}

static const json_t *native_of(const Prompt *prompt, const Entry *entry) {
    const json_t *native = entry->role == ROLE_ASSISTANT ? jget(entry->message, "native") : NULL;
    const json_t *model = prompt->setup.model;
    bool ours = native && jstr_is(native, "model", jstr(model, "label"));
    return ours && !prompt->plain && !entry->plain ? jget(native, jstr(model, "protocol")) : NULL;
}

bool prompt_has_native(const Prompt *prompt) {
    for (size_t i = 0; i < prompt->history->count; i++)
        if (native_of(prompt, &prompt->history->entries[i]))
            return true;
    return false;
}

static void write_entry(Entry *entry, const Endpoint *endpoint, const json_t *native) {
    const json_t *model = endpoint->setup.model, *message = entry->message, *given = jget(message, "results");
    int64_t share = entry->wire_clip ? entry->wire_clip / (int64_t)MAX(json_array_size(given), 1) + 1 : 0;
    const char *blank = entry->role == ROLE_USER ? "(empty message)" : NULL;
    AUTO(json_t) text = sendable_text(jget(message, "text"), share, blank);
    AUTO(json_t) calls = sendable_items(jget(message, "calls"), model, native, 0);
    AUTO(json_t) results = sendable_items(given, model, native, share);
    endpoint->protocol->write(&entry->wire, &(WireMessage){entry->role, model, text, calls, results,
                                                           jget(message, "reasoning"), native});
}

/* `native` is that of the entry or, for results, of the reply whose calls they answer. */
static void add_entry(Buf *out, Entry *entry, const Endpoint *endpoint, const json_t *native, int64_t clip) {
    if (entry->wire_endpoint != endpoint->serial || entry->wire_clip != clip ||
        entry->wire_native != !!native) {
        entry->wire_endpoint = endpoint->serial;
        entry->wire_clip = clip;
        entry->wire_native = native;
        buf_clear(&entry->wire);
        write_entry(entry, endpoint, native);
    }
    buf_add(out, entry->wire.data, entry->wire.length);
}

static void add_text(Buf *out, const Endpoint *endpoint, Role role, const char *words) {
    AUTO(json_t) text = json_string(words);
    endpoint->protocol->write(out,
                              &(WireMessage){.role = role, .model = endpoint->setup.model, .text = text});
}

/* Bedrock, Mistral and many chat templates insist that the two sides take turns. */
static void add_filler(Buf *out, const Endpoint *endpoint, Role role) {
    add_text(out, endpoint, role, role == ROLE_USER ? "Continue." : "(no reply)");
}

void prompt_write(Buf *out, const Prompt *prompt, const Endpoint *endpoint) {
    const Protocol *protocol = endpoint->protocol;
    History *history = prompt->history;
    buf_reserve(out, endpoint->head.length + (size_t)prompt->tokens * 5 + KIB);
    buf_add(out, endpoint->head.data, endpoint->head.length);
    protocol->open(out, prompt->setup.model, text_is_blank(prompt->system) ? NULL : prompt->system);
    const json_t *native = NULL;
    bool users_turn = true;
    for (size_t i = 0; i < history->count; i++) {
        Entry *entry = &history->entries[i];
        if (!view_shows(&prompt->view, history, i))
            continue;
        bool from_model = entry->role == ROLE_ASSISTANT;
        if (from_model == users_turn)
            add_filler(out, endpoint, users_turn ? ROLE_USER : ROLE_ASSISTANT);
        if (entry->role != ROLE_TOOL)
            native = native_of(prompt, entry);
        add_entry(out, entry, endpoint, native, view_clip(&prompt->view, entry));
        users_turn = from_model;
    }
    if (users_turn)
        add_filler(out, endpoint, ROLE_USER);
    if (protocol->mark_cache && jbool(prompt->setup.model, "cache"))
        protocol->mark_cache(out);
    if (prompt->reminder) {
        add_filler(out, endpoint, ROLE_ASSISTANT);
        add_text(out, endpoint, ROLE_USER, prompt->reminder);
    }
    wire(out, "]}");
}
