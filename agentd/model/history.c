#include "agentd/model/entries.h"

#include "agentd/model/tokens.h"

enum { MESSAGE_TOKENS = 4, CALL_TOKENS = 16, MESSAGE_BYTES = 1024 };

History *history_new(void) {
    History *history = xalloc(sizeof *history);
    history->density = 1;
    return history;
}

History *history_of_question(json_t *text) {
    AUTO(Message) question = message_of_text(MESSAGE_USER, text);
    History *history = history_new();
    history_add(history, question);
    return history;
}

static void entry_clear(History *history, HistoryEntry *entry) {
    history->bytes -= entry->bytes;
    message_release(entry->message);
    buf_clear(&entry->wire.text);
}

void history_free(History *history) {
    if (!history)
        return;
    for (size_t i = 0; i < history->count; i++)
        entry_clear(history, &history->entries[i]);
    free(history->entries);
    map_clear(&history->call_ids);
    free(history);
}

size_t history_bytes(const History *history) {
    return sizeof *history + history->bytes;
}

static void count_text(HistoryEntry *entry, const char *text, size_t length) {
    entry->tokens += tokens_in(text, length);
    entry->bytes += 2 * length; /* once more for its wire text */
}

static void count_part(HistoryEntry *entry, const Part *part) {
    if (part->kind == PART_REASONING && !entry->message->native.content)
        return; /* it is never sent back */
    if (part->kind == PART_CALL || part->kind == PART_RESULT)
        entry->tokens += CALL_TOKENS;
    if (part->kind == PART_CALL) {
        AUTO_BUF arguments = {0};
        buf_json(&arguments, part->arguments);
        count_text(entry, arguments.data, arguments.length);
    } else {
        count_text(entry, json_string_value(part->text), json_string_length(part->text));
    }
}

/* The entry is borrowed until the history next changes. */
static HistoryEntry *append(History *history, MessageRole role, const Message *message) {
    if (history->count == history->capacity) {
        history->capacity = 2 * history->capacity + 2;
        history->entries = xrealloc(history->entries, history->capacity * sizeof(HistoryEntry));
    }
    HistoryEntry *entry = &history->entries[history->count++];
    *entry = (HistoryEntry){message_keep(message), role, .tokens = MESSAGE_TOKENS, .bytes = MESSAGE_BYTES};
    for (size_t i = 0; i < message->part_count; i++)
        count_part(entry, &message->parts[i]);
    history->bytes += entry->bytes;
    return entry;
}

/* Leaves the summary, the input, and the latest `kept` entries. */
static void compact(History *history, const Message *compaction) {
    size_t count = history->count, input = history->input;
    size_t cut = count - MIN(count, compaction->kept);
    HistoryEntry *old = MOVE(history->entries);
    while (cut && cut < count && old[cut].role == MESSAGE_TOOL)
        cut--;
    history->entries = xmalloc((count + 1) * sizeof *old);
    history->capacity = count + 1;
    history->count = history->input = 0;
    append(history, MESSAGE_USER, compaction);
    for (size_t i = 0; i < count; i++) {
        if (i == input)
            history->input = history->count;
        if (i == input || i >= cut)
            history->entries[history->count++] = old[i];
        else
            entry_clear(history, &old[i]);
    }
    free(old);
}

static void add_reply(History *history, const Message *reply) {
    if (reply->drops_native)
        for (size_t i = 0; i < history->count; i++)
            history->entries[i].native_refused = true;
    history->density = MAX(reply->density, 1);
    EACH_PART(reply, PART_CALL, call)
        map_put(&history->call_ids, call->id, history);
    HistoryEntry *entry = append(history, MESSAGE_ASSISTANT, reply);
    if (!message_call(reply, 0) && text_is_blank(json_string_value(message_text(reply))))
        entry->tokens = 0;
    if (reply->follow_up) {
        AUTO(Message) follow_up = message_of_text(MESSAGE_USER, json_share(reply->follow_up));
        append(history, MESSAGE_USER, follow_up)->is_follow_up = true;
    }
}

void history_add(History *history, const Message *message) {
    if (message->role == MESSAGE_USER)
        history->input = history->count;
    if (message->role == MESSAGE_ASSISTANT)
        add_reply(history, message);
    else if (message->role == MESSAGE_COMPACTION)
        compact(history, message);
    else
        append(history, message->role, message);
}

bool view_shows(const HistoryView *view, const History *history, size_t index) {
    const HistoryEntry *entry = &history->entries[index];
    if (entry->role == MESSAGE_USER)
        return index >= view->users_from || index == 0 || index == history->input;
    return index >= view->steps_from && entry->tokens;
}

int64_t view_clip(const HistoryView *view, const HistoryEntry *entry) {
    bool may_be_clipped = entry->role == MESSAGE_TOOL || entry->message->role == MESSAGE_COMPACTION;
    return may_be_clipped && entry->tokens > view->clip ? view->clip : 0;
}
