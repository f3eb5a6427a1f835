#include "agentd/run/given_history.h"

#include "agentd/store/threads.h"

/* A conversation that is edited further back than this many messages is stored anew. */
enum { SEARCHED_STARTS = 1024 };

typedef struct {
    Op op;
    const json_t *messages;
    size_t shortest; /* how many messages the first of the digests stands for */
    Id digest;
    HistoryMatch match;
    GivenHistory *out;
} Search;

/* The digest of the messages so far, and one more. */
static Id extend_digest(Id digest, const json_t *message) {
    const json_t *text = jget(message, "text");
    Id parts[] = {digest, id_hash_text(jstr_or(message, "role", "")),
                  id_hash(json_string_value(text) ?: "", json_string_length(text))};
    return id_hash(parts, sizeof parts);
}

static void searched(Error *err, json_t *nothing, void *self) {
    Search *search = self;
    const HistoryMatch *match = &search->match;
    if (!err && !match->thread_has_runs) {
        *search->out = (GivenHistory){.base = match->base, .digest = search->digest};
        size_t known = match->base ? search->shortest + match->digest_index : 0;
        for (size_t i = known; i < json_array_size(search->messages); i++)
            messages_add(&search->out->messages, message_from_json(json_array_get(search->messages, i)));
    }
    op_finish(&search->op, err, NULL);
}

Op *given_history_find_start(Store *store, const char *caller, const char *thread_id, const json_t *messages,
                             GivenHistory *out, Then then) {
    static const OpType type = {.size = sizeof(Search)};
    size_t count = json_array_size(messages);
    if (!count)
        return op_return(NULL, NULL, then);
    Search *search = op_new(&type, then);
    search->messages = messages;
    search->shortest = count - MIN(count, SEARCHED_STARTS) + 1;
    search->digest = id_hash_text(caller);
    search->out = out;
    AUTO(json_t) digests = json_array();
    EACH_ITEM(messages, message) {
        search->digest = extend_digest(search->digest, message);
        if (message_index + 1 >= search->shortest)
            json_array_append_new(digests, json_string(search->digest.text));
    }
    store_history_find_start(store, digests, caller, thread_id, &search->match, THEN(search, searched));
    return &search->op;
}

void given_history_clear(GivenHistory *history) {
    messages_clear(&history->messages);
    *history = (GivenHistory){0};
}
