#include "agentd/run/thread.h"

#include "agentd/store/run_table.h"
#include "lib/base/redact.h"

/* A history that is kept spares the next message reading and encoding it all again. */
enum { KEPT_THREADS = 32, KEPT_BYTES = 32 << 20, KEPT_MS = 120000 };

typedef struct Thread {
    Op op;
    char *key;
    TAILQ_HEAD(, Run) runs;
    TAILQ_ENTRY(Thread) kept_link;
    bool is_kept, is_loaded, is_continued;
    size_t kept_bytes;
    Op *loading;
    json_t *messages; /* of the runs that have ended */
    History *history; /* the same, and what has been fed of the present run; made on demand */
    char *model, *owner;
    json_t *memos;
} Thread;

static Map threads;
static struct {
    TAILQ_HEAD(, Thread) oldest_first;
    size_t count, bytes;
    Timer expiry;
} kept = {.oldest_first = TAILQ_HEAD_INITIALIZER(kept.oldest_first)};

static char *key_of(const char *caller, const char *thread_id) {
    Buf key = {0};
    buf_puts(&key, caller);
    buf_puts(&key, "\n");
    buf_puts(&key, thread_id);
    return buf_take(&key);
}

static void drop_history(Thread *thread) {
    if (thread->history)
        history_free(MOVE(thread->history));
}

static void thread_clear(void *self) {
    Thread *thread = self;
    drop_history(thread);
    json_decref(thread->messages);
    json_decref(thread->memos);
    free(thread->key);
    free(thread->model);
    free(thread->owner);
}

static void stop_keeping(Thread *thread) {
    if (!thread->is_kept)
        return;
    thread->is_kept = false;
    TAILQ_REMOVE(&kept.oldest_first, thread, kept_link);
    kept.count--;
    kept.bytes -= thread->kept_bytes;
}

static void forget(Thread *thread) {
    stop_keeping(thread);
    map_remove(&threads, thread->key);
    op_finish(&thread->op, NULL, NULL);
}

void thread_forget_all(void) {
    timer_clear(&kept.expiry);
    while (kept.count)
        forget(TAILQ_FIRST(&kept.oldest_first));
}

static void expire(void *unused) {
    thread_forget_all();
}

static void keep(Thread *thread) {
    thread->is_kept = true;
    thread->kept_bytes = history_bytes(thread->history);
    TAILQ_INSERT_TAIL(&kept.oldest_first, thread, kept_link);
    kept.count++;
    kept.bytes += thread->kept_bytes;
    while (kept.count > KEPT_THREADS || kept.bytes > KEPT_BYTES)
        forget(TAILQ_FIRST(&kept.oldest_first));
    timer_set(&kept.expiry, KEPT_MS, expire, NULL);
}

Error *thread_check_free(const char *caller, const char *thread_id) {
    AUTO(char) key = thread_id ? key_of(caller, thread_id) : NULL;
    const Thread *thread = key ? map_get(&threads, key) : NULL;
    const Run *first = thread ? TAILQ_FIRST(&thread->runs) : NULL;
    if (!first || !text_is(state_status(&first->state), "waiting"))
        return NULL;
    Error *err = error_new(ERR_CONFLICT, "this thread's run %s waits for an answer", first->trace_id);
    return error_remedy(error_code(err, "thread_busy"), "swarmctl attach %s, or cancel it", first->trace_id);
}

void thread_join(Run *run) {
    static const OpType type = {.size = sizeof(Thread), .clear = thread_clear};
    bool is_named = jget(run->state.accepted, "thread_id");
    AUTO(char) key = key_of(jstr(run->state.accepted, "caller"), state_thread_id(&run->state));
    Thread *thread = map_get(&threads, key);
    if (!thread) {
        thread = op_new(&type, DETACHED);
        TAILQ_INIT(&thread->runs);
        thread->key = MOVE(key);
        thread->messages = json_array();
        thread->is_loaded = !is_named;
        map_put(&threads, thread->key, thread);
    }
    stop_keeping(thread);
    thread->is_continued |= is_named;
    TAILQ_INSERT_TAIL(&thread->runs, run, queue.link);
    run->queue.thread = thread;
}

/* A conversation that began elsewhere starts from the history that its first message brings. */
static void seed(Thread *thread, const RunState *state) {
    json_t *history = jget(state->accepted, "history");
    if (!history || json_array_size(thread->messages))
        return;
    json_array_extend(thread->messages, history);
    drop_history(thread);
}

static void take_in(Thread *thread, const RunState *state) {
    if (!state->ended || jbool(state->ended, "forgotten"))
        return;
    seed(thread, state);
    json_array_extend(thread->messages, state->messages);
    thread->model = thread->model ?: xstrdup(jstr(state->accepted, "model"));
    if (state->memos)
        json_object_update(thread->memos = thread->memos ?: json_object(), state->memos);
    if (state->owner) {
        free(thread->owner);
        thread->owner = xstrdup(state->owner);
    }
}

static void loaded(Error *err, json_t *rows, void *user) {
    Thread *thread = user;
    AUTO(json_t) owned = rows;
    for (size_t at = 0; at < json_array_size(rows);) {
        AUTO(Run) earlier = run_from_rows(rows, &at);
        take_in(thread, &earlier->state);
    }
    thread->loading = NULL;
    thread->is_loaded = !err;
    Run *first = TAILQ_FIRST(&thread->runs);
    if (first && err)
        run_stop(first, error_wrap(MOVE(err), "read the thread"));
    else if (first)
        run_changed(first);
    error_free(err);
}

bool thread_take_turn(Run *run) {
    Thread *thread = run->queue.thread;
    if (TAILQ_FIRST(&thread->runs) != run)
        return false;
    if (!thread->is_loaded && !thread->loading)
        thread->loading =
            run_table_thread_start(jstr(run->state.accepted, "caller"), state_thread_id(&run->state),
                                   run->number, THEN(thread, loaded));
    if (thread->is_loaded && !run->queue.has_turn)
        seed(thread, &run->state);
    return run->queue.has_turn = thread->is_loaded;
}

static void pass_on(Thread *thread, Run *run) {
    if (run->queue.messages_fed && !jbool(run->state.ended, "forgotten"))
        thread_history(run);
    else if (run->queue.has_turn)
        drop_history(thread);
    if (thread->is_loaded)
        take_in(thread, &run->state);
}

void thread_leave(Run *run) {
    Thread *thread = run->queue.thread;
    if (!thread)
        return;
    TAILQ_REMOVE(&thread->runs, run, queue.link);
    bool goes_on = thread->is_continued && run->state.ended;
    if (goes_on)
        pass_on(thread, run);
    run->queue.thread = NULL;
    if (!TAILQ_EMPTY(&thread->runs))
        run_changed(TAILQ_FIRST(&thread->runs));
    else if (goes_on && thread->history)
        keep(thread);
    else
        forget(thread);
}

History *thread_history(Run *run) {
    Thread *thread = run->queue.thread;
    if (!thread->history) {
        thread->history = history_new();
        EACH_ITEM(thread->messages, message)
            history_add(thread->history, message);
    }
    while (run->queue.messages_fed < json_array_size(run->state.messages))
        history_add(thread->history, json_array_get(run->state.messages, run->queue.messages_fed++));
    return thread->history;
}

const char *thread_model(const Run *run) {
    return run->queue.thread->model ?: jstr(run->state.accepted, "model");
}

const char *thread_owner(const Run *run) {
    /* Being given the conversation outdates whom this agent once passed it to. */
    bool was_given = jget(run->state.accepted, "conversation");
    return run->state.owner ?: was_given ? NULL : run->queue.thread->owner;
}

const json_t *thread_earlier_messages(const Run *run) {
    return run->queue.thread->messages;
}

const json_t *thread_recall(const Run *run, const char *key) {
    return jget(run->state.memos, key) ?: jget(run->queue.thread->memos, key);
}

void thread_remember(Run *run, const char *key, json_t *value) {
    run_append(run, RECORD("memo", "s:s, s:o", "key", key, "value", value));
}

const char *thread_key(const Run *run) {
    return run->queue.thread->key;
}

/* Leaves out compactions and the provider's own JSON, which mean nothing to another agent. */
static void add_neutral(json_t *messages, const json_t *message, const char *by) {
    static const char *const keys[] = {"role", "text", "calls", "results"};
    if (jstr_is(message, "role", "compaction"))
        return;
    json_t *neutral = json_object();
    for (size_t i = 0; i < COUNT(keys); i++)
        jset(neutral, keys[i], redact_json(jget(message, keys[i])));
    jset(neutral, "by", json_text(by));
    json_array_append_new(messages, neutral);
}

json_t *thread_news_for(const Run *run, const char *agent) {
    AUTO(json_t) all = json_copy(run->queue.thread->messages);
    json_array_extend(all, run->state.messages);
    size_t seen = json_array_size(all);
    while (seen && !jstr_is(json_array_get(all, seen - 1), "by", agent))
        seen--;
    json_t *news = json_array();
    for (; seen < json_array_size(all); seen++)
        add_neutral(news, json_array_get(all, seen), NULL);
    return news;
}

json_t *thread_additions(const RunState *state) {
    json_t *additions = json_array();
    size_t given = json_array_size(jget(state->accepted, "conversation"));
    for (size_t i = given; i < json_array_size(state->messages); i++)
        add_neutral(additions, json_array_get(state->messages, i), config_agent_name());
    return additions;
}
