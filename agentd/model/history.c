#include "agentd/model/entries.h"

#include "agentd/model/tokens.h"

enum { MESSAGE_TOKENS = 4, CALL_TOKENS = 16, MESSAGE_BYTES = 1024 };

History *history_new(void) {
    History *history = xalloc(sizeof *history);
    history->density = 1;
    return history;
}

static void entry_clear(History *history, Entry *entry) {
    history->bytes -= entry->bytes;
    json_decref(entry->message);
    buf_clear(&entry->wire);
}

void history_free(History *history) {
    if (!history)
        return;
    for (size_t i = 0; i < history->count; i++)
        entry_clear(history, &history->entries[i]);
    free(history->entries);
    json_decref(history->call_ids);
    free(history);
}

size_t history_bytes(const History *history) {
    return sizeof *history + history->bytes;
}

static void weigh(Entry *entry, const json_t *value) {
    AUTO_BUF text = {0};
    if (value && !json_is_string(value))
        buf_json(&text, value);
    size_t length = text.length ?: json_string_length(value);
    entry->tokens += tokens_in(text.data ?: json_string_value(value), length);
    entry->bytes += 2 * length; /* once more for its wire text */
}

/* Takes `message`. */
static void append(History *history, Role role, Origin origin, json_t *message) {
    Entry entry = {.role = role, .origin = origin, .message = message, .bytes = MESSAGE_BYTES};
    const json_t *calls = jget(message, "calls"), *results = jget(message, "results");
    weigh(&entry, jget(message, "text"));
    entry.tokens +=
        MESSAGE_TOKENS + CALL_TOKENS * (int64_t)(json_array_size(calls) + json_array_size(results));
    if (jget(message, "native"))
        weigh(&entry, jget(message, "reasoning"));
    EACH_ITEM(results, result)
        weigh(&entry, jget(result, "text"));
    EACH_ITEM(calls, call) {
        weigh(&entry, jget(call, "arguments"));
        history->call_ids = history->call_ids ?: json_object();
        json_object_set_new(history->call_ids, jstr_or(call, "id", ""), json_true());
    }
    if (role == ROLE_ASSISTANT && !json_array_size(calls) && text_is_blank(jstr(message, "text")))
        entry.tokens = 0;
    if (history->count == history->capacity) {
        history->capacity = 2 * history->capacity + 2;
        history->entries = xrealloc(history->entries, history->capacity * sizeof entry);
    }
    if (role == ROLE_USER && origin == FROM_CALLER)
        history->task = history->count;
    history->entries[history->count++] = entry;
    history->bytes += entry.bytes;
}

/* Leaves the summary, the task, and the latest `kept` entries. */
static void fold(History *history, const json_t *compaction) {
    size_t count = history->count, task = history->task;
    size_t cut = count - MIN(count, (size_t)jint(compaction, "kept"));
    Entry *old = MOVE(history->entries);
    while (cut && cut < count && old[cut].role == ROLE_TOOL)
        cut--;
    history->entries = xmalloc((count + 1) * sizeof *old);
    history->capacity = count + 1;
    history->count = history->task = 0;
    append(history, ROLE_USER, FROM_COMPACTION, json_share(compaction));
    for (size_t i = 0; i < count; i++) {
        if (i == task)
            history->task = history->count;
        if (i == task || i >= cut)
            history->entries[history->count++] = old[i];
        else
            entry_clear(history, &old[i]);
    }
    free(old);
}

static void add_reply(History *history, const json_t *reply) {
    if (jbool(reply, "plain"))
        for (size_t i = 0; i < history->count; i++)
            history->entries[i].plain = true;
    history->density = MAX(jnum(reply, "density"), 1);
    append(history, ROLE_ASSISTANT, FROM_CALLER, json_share(reply));
    if (jget(reply, "follow_up"))
        append(history, ROLE_USER, FROM_FOLLOW_UP, json_pack("{s:O}", "text", jget(reply, "follow_up")));
}

void history_add(History *history, const json_t *message) {
    const char *role = jstr(message, "role");
    if (text_is(role, "assistant"))
        add_reply(history, message);
    else if (text_is(role, "compaction"))
        fold(history, message);
    else
        append(history, text_is(role, "tool") ? ROLE_TOOL : ROLE_USER, FROM_CALLER, json_share(message));
}

bool view_shows(const View *view, const History *history, size_t index) {
    const Entry *entry = &history->entries[index];
    if (entry->role == ROLE_USER)
        return index >= view->users_from || index == 0 || index == history->task;
    return index >= view->steps_from && entry->tokens;
}

int64_t view_clip(const View *view, const Entry *entry) {
    bool yields = entry->role == ROLE_TOOL || entry->origin == FROM_COMPACTION;
    return yields && entry->tokens > view->clip ? view->clip : 0;
}
