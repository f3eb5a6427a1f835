#include "agentd/tools/stores/store.h"

#include "agentd/store/journal.h"
#include "lib/net/http_client.h"
#include "lib/net/url.h"
#include "lib/spec/toolsets.h"

/* Long enough for the entry agent to restart. */
enum { PATIENCE_MS = 30000, RETRY_MS = 250 };

typedef struct {
    Op op;
    json_t *front, *request;
    uint64_t give_up_ms;
} StoreCall;

static void store_call_clear(void *self) {
    StoreCall *call = self;
    json_decref(call->front);
    json_decref(call->request);
}

static const OpType store_call_type = {.size = sizeof(StoreCall), .clear = store_call_clear};

static void queried(Error *err, json_t *taken_rows, void *self) {
    AUTO(json_t) rows = taken_rows;
    json_t *items = err ? NULL : json_array();
    EACH_ITEM(rows, row)
        json_array_append(items, jget(row, "item"));
    op_finish(self, err, items);
}

/* A deleted item keeps its row, so that numbers are never used again. */
Op *store_serve_start(const json_t *request, Then then) {
    StoreCall *call = op_new(&store_call_type, then);
    const char *store = jstr(request, "store"), *id = jstr(request, "call");
    if (jget(request, "add"))
        journal_query_start(
            THEN(call, queried),
            "WITH first (number) AS (SELECT coalesce(max(number), 0) + 1 FROM items WHERE store = ?1) "
            "INSERT INTO items SELECT ?1, ?2 || ':' || key, number + key, "
            "json_set(value, '$.number', number + key) FROM first, json_each(?3) "
            "WHERE true ON CONFLICT (store, id) DO UPDATE SET body = body RETURNING body AS item_json",
            "ssj", store, id, jget(request, "add"));
    else if (jget(request, "change"))
        journal_query_start(
            THEN(call, queried),
            /* Not an UPDATE, in which the order of the join cannot be chosen. */
            "INSERT INTO items SELECT store, items.id, number, json_patch(body, value) "
            "FROM json_each(?3) CROSS JOIN items ON store = ?1 AND number = CAST(key AS INTEGER) "
            "WHERE CAST(number AS TEXT) = key AND coalesce(body ->> 'deleted', ?2) = ?2 "
            "ON CONFLICT (store, id) DO UPDATE SET body = excluded.body RETURNING body AS item_json",
            "ssj", store, id, jget(request, "change"));
    else
        journal_query_start(
            THEN(call, queried),
            "SELECT body AS item_json FROM items WHERE store = ? AND body ->> 'deleted' IS NULL "
            "ORDER BY number",
            "s", store);
    return &call->op;
}

static void ask_front(Error *cancelled, json_t *nothing, void *self);

static void front_answered(Error *err, json_t *items, void *self) {
    StoreCall *call = self;
    if (error_is(err, ERR_UNAVAILABLE) && !op_stopped(&call->op) && clock_monotonic_ms() < call->give_up_ms) {
        error_free(err);
        op_sleep(RETRY_MS, THEN(call, ask_front));
        return;
    }
    op_finish(&call->op, error_wrap(err, "use the shared store at the entry agent"), items);
}

static void ask_front(Error *cancelled, json_t *nothing, void *self) {
    StoreCall *call = self;
    error_free(cancelled);
    if (op_stopped(&call->op))
        return;
    AUTO(char) url = url_join(jstr(call->front, "url"), "/stores");
    HttpRequest request = {.url = url,
                           .bearer = jstr(call->front, "token"),
                           .reach = REACH_SWARM,
                           .json = call->request,
                           .timeout_ms = PATIENCE_MS};
    http_json_start(&request, THEN(call, front_answered));
}

Op *store_start(const ToolCall *tool_call, const char *private_name, json_t *taken_request, Then then) {
    AUTO(json_t) request = taken_request;
    AUTO(char) shared = toolset_shared_store(tool_call->toolset->config);
    json_object_set_new(request, "store", shared ? json_text(shared) : json_textf("own:%s", private_name));
    json_object_set_new(request, "call", json_text(tool_call->id));
    if (!shared || !jget(tool_call->spec, "front"))
        return store_serve_start(request, then);
    StoreCall *call = op_new(&store_call_type, then);
    call->front = json_share(jget(tool_call->spec, "front"));
    call->request = MOVE(request);
    call->give_up_ms = clock_monotonic_ms() + PATIENCE_MS;
    ask_front(NULL, NULL, call);
    return &call->op;
}
