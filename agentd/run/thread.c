/* - Only the first run in a thread's queue has the turn. The others wait, in the order that they joined.
 * - `messages` is what the journal holds of the thread's ended runs, once `is_loaded`. The thread is a cache:
 * it may be forgotten whenever no run is in it.
 * - `history` is made on demand from `messages`, and is then fed the messages of the run that has the turn.
 * If that run is left out of the thread, the history is dropped. */
#include "agentd/run/thread.h"

#include "agentd/run/agent.h"
#include "agentd/store/runs.h"

/* An idle thread is kept for a while, which spares its next message reading and encoding it all again. */
enum { IDLE_THREADS = 32, IDLE_BYTES = 32 << 20, IDLE_MS = 120000 };

typedef struct Thread {
    Op op;
    Threads *threads;
    const char *agent;
    char *key;
    TAILQ_HEAD(, Run) runs;
    TAILQ_ENTRY(Thread) idle_link;
    bool is_idle, is_loaded;
    bool is_continued; /* a caller has named it, so more runs may follow */
    size_t idle_bytes;
    Op *loading;
    MessageList messages;
    History *history;
    char *model, *owner;
    json_t *memos;
} Thread;

struct Threads {
    Map by_key;
    TAILQ_HEAD(, Thread) idle; /* oldest first */
    size_t idle_count, idle_bytes;
    Timer expiry;
};

static char *key_of(const char *caller, const char *thread_id) {
    Buf key = {0};
    buf_puts(&key, caller);
    buf_puts(&key, "\n");
    buf_puts(&key, thread_id);
    return buf_take(&key);
}

static void thread_clear(void *self) {
    Thread *thread = self;
    history_free(thread->history);
    messages_clear(&thread->messages);
    json_decref(thread->memos);
    free(thread->key);
    free(thread->model);
    free(thread->owner);
}

static void end_idleness(Thread *thread) {
    Threads *threads = thread->threads;
    if (!thread->is_idle)
        return;
    thread->is_idle = false;
    TAILQ_REMOVE(&threads->idle, thread, idle_link);
    threads->idle_count--;
    threads->idle_bytes -= thread->idle_bytes;
}

static void forget(Thread *thread) {
    end_idleness(thread);
    map_remove(&thread->threads->by_key, thread->key);
    op_finish(&thread->op, NULL, NULL);
}

Threads *threads_new(void) {
    Threads *threads = xalloc(sizeof *threads);
    TAILQ_INIT(&threads->idle);
    return threads;
}

void threads_forget_idle(Threads *threads) {
    timer_clear(&threads->expiry);
    while (threads->idle_count)
        forget(TAILQ_FIRST(&threads->idle));
}

void threads_free(Threads *threads) {
    if (!threads)
        return;
    threads_forget_idle(threads);
    map_clear(&threads->by_key);
    free(threads);
}

static void expire(void *threads) {
    threads_forget_idle(threads);
}

static void keep_idle(Thread *thread) {
    Threads *threads = thread->threads;
    thread->is_idle = true;
    thread->idle_bytes = history_bytes(thread->history);
    TAILQ_INSERT_TAIL(&threads->idle, thread, idle_link);
    threads->idle_count++;
    threads->idle_bytes += thread->idle_bytes;
    while (threads->idle_count > IDLE_THREADS || threads->idle_bytes > IDLE_BYTES)
        forget(TAILQ_FIRST(&threads->idle));
    timer_set(&threads->expiry, IDLE_MS, expire, threads);
}

Error *threads_check_free(const Threads *threads, const char *caller, const char *thread_id) {
    AUTO(char) key = thread_id ? key_of(caller, thread_id) : NULL;
    const Thread *thread = key ? map_get(&threads->by_key, key) : NULL;
    const Run *first = thread ? TAILQ_FIRST(&thread->runs) : NULL;
    if (!first || first->state.status != RUN_WAITING)
        return NULL;
    Error *err = error_new(ERR_CONFLICT, "this thread's run %s waits for an answer", first->trace_id);
    return error_remedy(error_code(err, "thread_busy"), "swarmctl attach %s, or cancel it", first->trace_id);
}

void thread_join(Run *run) {
    static const OpType type = {.size = sizeof(Thread), .clear = thread_clear};
    Threads *threads = run->agent->threads;
    bool is_named = run->state.start->thread_id != NULL;
    AUTO(char) key = key_of(run->state.start->caller, state_thread_id(&run->state));
    Thread *thread = map_get(&threads->by_key, key);
    if (!thread) {
        thread = op_new(&type, DETACHED);
        TAILQ_INIT(&thread->runs);
        thread->threads = threads;
        thread->agent = run->agent->name;
        thread->key = MOVE(key);
        thread->is_loaded = !is_named;
        map_put(&threads->by_key, thread->key, thread);
    }
    end_idleness(thread);
    thread->is_continued |= is_named;
    TAILQ_INSERT_TAIL(&thread->runs, run, queue.link);
    run->queue.thread = thread;
}

/* A conversation that began elsewhere starts from the history that its first message brings. */
static void seed(Thread *thread, const RunState *state) {
    if (!state->start->history || thread->messages.count)
        return;
    messages_extend(&thread->messages, state->start->history);
    history_free(MOVE(thread->history));
}

static void add_ended_run(Thread *thread, const RunState *state) {
    if (!state->start || !state->end || state->end->forgotten)
        return;
    seed(thread, state);
    messages_extend(&thread->messages, &state->conversation);
    thread->model = thread->model ?: xstrdup(state->start->model);
    if (state->memos)
        json_object_update(thread->memos = thread->memos ?: json_object(), state->memos);
    if (state->owner) {
        free(thread->owner);
        thread->owner = xstrdup(state->owner);
    }
}

static void add_stored_run(const StoredRun *stored, void *user) {
    Thread *thread = user;
    RunState state = {0};
    state_init(&state, thread->agent);
    EACH_ITEM(stored->records, json) {
        AUTO(Record) record = record_from_json(json);
        state_apply(&state, record);
    }
    add_ended_run(thread, &state);
    state_clear(&state);
}

static void loaded(Error *err, json_t *nothing, void *user) {
    Thread *thread = user;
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
        thread->loading = store_runs_of_thread_start(run->agent->store, run->state.start->caller,
                                                     state_thread_id(&run->state), run->number,
                                                     add_stored_run, THEN(thread, loaded));
    if (thread->is_loaded && !run->queue.has_turn)
        seed(thread, &run->state);
    return run->queue.has_turn = thread->is_loaded;
}

static void end_turn(Thread *thread, Run *run) {
    if (run->queue.messages_fed && !run->state.end->forgotten)
        thread_history(run);
    else if (run->queue.has_turn)
        history_free(MOVE(thread->history));
    if (thread->is_loaded)
        add_ended_run(thread, &run->state);
}

void thread_leave(Run *run) {
    Thread *thread = run->queue.thread;
    if (!thread)
        return;
    TAILQ_REMOVE(&thread->runs, run, queue.link);
    bool goes_on = thread->is_continued && run->state.end;
    if (goes_on)
        end_turn(thread, run);
    run->queue.thread = NULL;
    if (!TAILQ_EMPTY(&thread->runs))
        run_changed(TAILQ_FIRST(&thread->runs));
    else if (goes_on && thread->history)
        keep_idle(thread);
    else
        forget(thread);
}

History *thread_history(Run *run) {
    Thread *thread = run->queue.thread;
    if (!thread->history) {
        thread->history = history_new();
        for (size_t i = 0; i < thread->messages.count; i++)
            history_add(thread->history, thread->messages.items[i]);
    }
    while (run->queue.messages_fed < run->state.conversation.count)
        history_add(thread->history, run->state.conversation.items[run->queue.messages_fed++]);
    return thread->history;
}

const char *thread_model(const Run *run) {
    return run->queue.thread->model ?: run->state.start->model;
}

const char *thread_owner(const Run *run) {
    /* Being given the conversation outdates whom this agent once passed it to. */
    if (run->state.owner || run->state.start->conversation)
        return run->state.owner;
    return run->queue.thread->owner;
}

const MessageList *thread_earlier(const Run *run) {
    return &run->queue.thread->messages;
}

const json_t *thread_recall(const Run *run, const char *key) {
    return jget(run->state.memos, key) ?: jget(run->queue.thread->memos, key);
}

void thread_remember(Run *run, const char *key, json_t *value) {
    run_record(run, &(Record){.type = RECORD_MEMO, .memo = {key, value}});
    json_decref(value);
}

const char *thread_key(const Run *run) {
    return run->queue.thread->key;
}

/* How many messages there are up to and including the last that `agent` added. */
static size_t count_seen_by(const MessageList *messages, const char *agent) {
    size_t seen = messages->count;
    while (seen && !text_is(messages->items[seen - 1]->by, agent))
        seen--;
    return seen;
}

json_t *thread_news_for(const Run *run, const char *agent) {
    const MessageList *earlier = thread_earlier(run), *own = &run->state.conversation;
    size_t own_seen = count_seen_by(own, agent);
    json_t *news = json_array();
    if (!own_seen)
        messages_write_portable(news, earlier, count_seen_by(earlier, agent), NULL);
    messages_write_portable(news, own, own_seen, NULL);
    return news;
}

void thread_keep_run(Run *run) {
}
