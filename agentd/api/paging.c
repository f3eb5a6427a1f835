#include "agentd/api/paging.h"

#include "agentd/api/router.h"

enum { DEFAULT_PAGE = 50, MAX_PAGE = 1000, PAGE_TIMEOUT_MS = 5000 };

int64_t paging_limit(const Request *request) {
    return MIN(request_query_number(request, "limit") ?: DEFAULT_PAGE, MAX_PAGE);
}

Error *paging_before(const Request *request, const char **out) {
    *out = request_query(request, "before");
    return !*out || id_is_valid(*out)
               ? NULL
               : error_new(ERR_INVALID, "before must be the \"next\" of an earlier page");
}

typedef struct {
    Op op;
    Paging paging;
} Page;

static int newest_first(const void *a, const void *b, void *id) {
    return strcmp(jstr_or(*(json_t *const *)b, id, ""), jstr_or(*(json_t *const *)a, id, ""));
}

static json_t *page_of(const Paging *paging, const json_t *all) {
    size_t count = json_array_size(all), limit = (size_t)paging->limit;
    json_t **order = xalloc(count * sizeof *order), *items = json_array();
    EACH_ITEM(all, item)
        order[item_index] = item;
    qsort_r(order, count, sizeof *order, newest_first, (void *)paging->id);
    /* The front door's store and a former entry agent's journal may both have an audit entry. */
    for (size_t i = 0; i < count && json_array_size(items) < limit; i++)
        if (!i || newest_first(&order[i - 1], &order[i], (void *)paging->id) != 0)
            json_array_append(items, order[i]);
    free(order);
    return json_pack("{s:o, s:O?}", paging->items, items, "next",
                     jget(json_array_get(items, limit - 1), paging->id));
}

static void all_answered(Error *err, json_t *results, void *user) {
    Page *page = user;
    AUTO(json_t) owned = results;
    AUTO(json_t) missing = json_array();
    json_t *all = json_array_get(results, 0), *others = json_array_get(results, 1);
    EACH_MEMBER(others, name, answer) {
        json_array_extend(all, jget(jget(answer, "result"), page->paging.items));
        if (jget(answer, "error"))
            json_array_append_new(missing, json_string(name));
    }
    json_t *reply = page_of(&page->paging, all);
    jset(reply, "missing", others ? MOVE(missing) : NULL);
    op_finish(&page->op, err, reply);
}

Op *paging_start(Request *request, const Paging *paging, bool joined, Then then) {
    static const OpType type = {.size = sizeof(Page)};
    Page *page = op_new(&type, then);
    page->paging = *paging;
    Op *all = op_all(true, THEN(page, all_answered));
    paging->own_start(request, op_all_slot(all));
    if (joined && request_is_for_swarm(request))
        request->router->hooks->ask_start(
            request->front, &request->caller,
            &(HttpRequest){.url = exchange_target(request->exchange), .timeout_ms = PAGE_TIMEOUT_MS},
            op_all_slot(all));
    return &page->op;
}
