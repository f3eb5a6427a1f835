/* A store in a temporary folder, and visitors that write what they get as text. */
#pragma once

#include "agentd/store/audit.h"
#include "agentd/store/runs.h"
#include "agentd/store/tasks.h"
#include "lib/base/file.h"
#include "tests/unit/unit.h"

typedef struct {
    char *root, *front_dir;
    Store *store;
    Buf seen;
} Fixture;

/* For a `*_start` function with a visitor. */
#define SEEING(fixture) ((Then){.user = &(fixture)->seen})
#define FIXTURE_TEST(test) cmocka_unit_test_setup_teardown(test, fixture_set_up, fixture_tear_down)

static inline int fixture_set_up(void **state) {
    Fixture *fixture = *state = xalloc(sizeof *fixture);
    /* In memory if it can be, as these tests make thousands of syncs. */
    fixture->root = path_join(access("/dev/shm", W_OK) == 0 ? "/dev/shm" : "/tmp", "store-XXXXXX");
    assert_non_null(mkdtemp(fixture->root));
    fixture->front_dir = path_join(fixture->root, "front");
    return 0;
}

static inline int fixture_tear_down(void **state) {
    Fixture *fixture = *state;
    store_close(fixture->store);
    assert_ok(dir_remove(fixture->root));
    buf_clear(&fixture->seen);
    free(fixture->root);
    free(fixture->front_dir);
    free(fixture);
    return 0;
}

/* Closes the last store, and opens that of `agent`, whose state folder has its name. NULL is a front door
 * alone. */
static inline Store *open_as(Fixture *fixture, const char *agent, bool has_front) {
    AUTO(char) dir = agent ? path_join(fixture->root, agent) : NULL;
    store_close(MOVE(fixture->store));
    assert_ok(store_open(&(StoreOptions){dir, has_front ? fixture->front_dir : NULL, agent, NULL, NULL},
                         &fixture->store));
    store_end_start_up(fixture->store);
    return fixture->store;
}

/* With ' for ". The caller owns it. */
static inline json_t *parsed(const char *text) {
    AUTO(char) real = xstrdup(text);
    for (char *at = real; (at = strchr(at, '\''));)
        *at = '"';
    json_t *value = json_loads(real, JSON_DECODE_ANY, NULL);
    assert_non_null(value);
    return value;
}

/* `expected` is JSON as for parsed(), or NULL for no result. */
static inline void assert_gives(Op *op, const char *expected) {
    AUTO(json_t) result = NULL;
    assert_ok(AWAIT(&result, op));
    AUTO(json_t) wanted = expected ? parsed(expected) : NULL;
    AUTO(char) got_text = result ? json_dumps(result, JSON_ENCODE_ANY | JSON_SORT_KEYS) : NULL;
    AUTO(char) wanted_text = wanted ? json_dumps(wanted, JSON_ENCODE_ANY | JSON_SORT_KEYS) : NULL;
    assert_string_equal(got_text ?: "nothing", wanted_text ?: "nothing");
}

static inline void assert_sees(Fixture *fixture, Op *op, const char *expected) {
    assert_ok(AWAIT(NULL, op));
    assert_string_equal(buf_text(&fixture->seen), expected);
    buf_clear(&fixture->seen);
}

/* An id that was made at this Unix time. */
static inline Id id_at(int64_t ms) {
    Id id;
    snprintf(id.text, sizeof id.text, "%012llx%020d", (unsigned long long)ms & 0xffffffffffff, 0);
    return id;
}

typedef struct {
    int64_t number;       /* also the time of its id */
    int64_t root, thread; /* the numbers of other runs, or 0 */
    const char *caller, *key, *message;
    const char *status; /* NULL if it has not ended */
    bool yolo;
} RunCase;

static inline void add_run(Store *store, RunCase run) {
    Id id = id_at(run.number), root = id_at(run.root), thread = id_at(run.thread);
    AUTO(json_t) accepted = json_pack("{s:s, s:s, s:s*, s:b}", "type", "accepted", "trace_id", id.text,
                                      "message", run.message, "yolo", run.yolo);
    AUTO(json_t) relayed = parsed("{'type':'relay'}");
    AUTO(json_t) ended = parsed("{'type':'ended','result':'Voilà'}");
    store_run_add(store, &(NewRun){run.number, id.text, run.caller, run.root ? root.text : NULL,
                                   run.thread ? thread.text : NULL, run.key, "hash", run.yolo});
    store_run_add_record(store, run.number, 0, accepted);
    store_run_add_record(store, run.number, 1, relayed);
    if (!run.status)
        return;
    store_run_add_record(store, run.number, 2, ended);
    store_run_end(store, run.number, run.status, 2, true);
}

static inline void add_entry(Store *store, int64_t ms, const char *who, const char *action,
                             const char *agent) {
    store_audit_add(store, &(AuditEntry){.id = id_at(ms).text, .who = who, .action = action, .agent = agent});
}

/* "TIME:ACTION@AGENT", with "!" if it has a detail and "*COUNT" if that is not 1. */
static inline void see_entry(const AuditEntry *entry, void *seen) {
    buf_printf(seen, "%lld:%s@%s%s", (long long)id_time_ms(entry->id), entry->action, entry->agent ?: "",
               entry->detail ? "!" : "");
    if (entry->count != 1)
        buf_printf(seen, "*%lld", (long long)entry->count);
    buf_puts(seen, " ");
}

static inline void assert_trail(Fixture *fixture, AuditQuery query, const char *expected) {
    query.limit = query.limit ?: 100;
    assert_sees(fixture, store_audit_list_start(fixture->store, &query, see_entry, SEEING(fixture)),
                expected);
}

/* `state` is JSON as for parsed(), to which the id is added. */
static inline void add_task_run(Store *store, TaskRunRow row, const char *state) {
    AUTO(json_t) document = parsed(state);
    AUTO(json_t) definition = json_pack("{s:s}", "name", row.task);
    jset(document, "id", json_string(row.id));
    row.state = document;
    row.definition = definition;
    row.agent = "dev";
    assert_gives(store_task_run_save_start(store, &row, AWAITED), NULL);
}

/* "ID/TASK", with "+" if there are older ones. */
static inline void see_task_run(const StoredTaskRun *run, void *seen) {
    buf_printf(seen, "%s/%s%s ", jstr(run->state, "id"), jstr(run->definition, "name"),
               run->older ? "+" : "");
}
