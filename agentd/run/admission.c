/* One run can always go on, however little memory is left: the lead. It belongs to the oldest tree that does
 * not wait for a person. Every agent orders trees alike, by their root's id, so the swarm's oldest tree leads
 * wherever it has a run. The lead may still need what a waiting run has, such as its place under
 * max_concurrent_runs, or be held up for hours. So a run that has made no progress for STALLED_MS is passed
 * over until it does.
 *
 * Nothing here is told when a run ends or memory is freed. The lead is found anew from the live runs, and
 * waiting runs are looked at on a timer, which is set only while there are any. */
#include "agentd/run/admission.h"

#include "agentd/run/registry.h"
#include "agentd/run/thread.h"
#include "agentd/run/waiting.h"
#include "lib/base/memory_cap.h"

enum {
    SURVEY_MS = 20,
    ANNOUNCE_AFTER_MS = 1000, /* a shorter wait is not worth its two records */
    STALLED_MS = 15000,       /* longer than a resumed run waits for its parent */
    SHORT_TEXT_BYTES = 16 * KIB,
    RUN_BYTES = 32 * KIB,
    MESSAGE_COPIES = 4, /* its record, the journal's write, the provider's form and the request */
    RESULT_BYTES = 128 * KIB,
};

typedef struct {
    int64_t bytes;
    uint64_t since_ms;
} Waiter;

struct Admission {
    Agent *agent;
    Map waiters; /* of Waiter, by trace id */
    Timer timer;

    /* From the last survey of the live runs. */
    uint64_t surveyed_ms;
    Id lead_tree, lead_run; /* empty if there is none */
    int64_t held_for_results;
};

static void survey(Admission *admission);

/* What the last survey held may be for calls that have ended since. */
static void make_room(void *user) {
    Admission *admission = user;
    threads_forget_idle(admission->agent->threads);
    survey(admission);
}

Admission *admission_new(Agent *agent) {
    Admission *admission = xalloc(sizeof *admission);
    admission->agent = agent;
    memory_on_pressure(make_room, admission);
    return admission;
}

void admission_free(Admission *admission) {
    if (!admission)
        return;
    memory_on_pressure(NULL, NULL);
    memory_hold(&admission->held_for_results, 0);
    timer_clear(&admission->timer);
    EACH_ENTRY(Waiter, &admission->waiters, waiter)
        free(waiter);
    map_clear(&admission->waiters);
    free(admission);
}

static bool is_at_work(const Run *run) {
    return !run->state.end && run->state.status != RUN_WAITING && !run->awaits_load && thread_is_next(run);
}

/* In a tree, a run that has children comes after those that have none, as it may be waiting for them. */
static bool comes_before(const Run *run, const Run *other) {
    int order = strcmp(state_root_trace_id(&run->state), state_root_trace_id(&other->state));
    if (!order)
        order = (run->state.running_children > 0) - (other->state.running_children > 0);
    return (order ?: strcmp(run->trace_id, other->trace_id)) < 0;
}

static int64_t bytes_for_results(Run *run) {
    return (int64_t)run->state.calls_left * RESULT_BYTES;
}

static Id id_from(const char *text) {
    Id id = {{0}};
    memcpy(id.text, text, strnlen(text, sizeof id.text - 1));
    return id;
}

static void survey(Admission *admission) {
    const Run *lead = NULL;
    int64_t results = 0;
    uint64_t now_ms = admission->surveyed_ms = clock_monotonic_ms();
    EACH_ENTRY(Run, registry_live_runs(admission->agent), run) {
        bool waits = map_get(&admission->waiters, run->trace_id);
        if (!is_at_work(run) || (!waits && now_ms - run->progress_ms >= STALLED_MS))
            continue;
        if (!lead || comes_before(run, lead))
            lead = run;
        if (!waits)
            results += bytes_for_results(run);
    }
    admission->lead_tree = id_from(lead ? state_root_trace_id(&lead->state) : "");
    admission->lead_run = id_from(lead ? lead->trace_id : "");
    memory_hold(&admission->held_for_results, results);
}

/* NULL if there is nothing to decide. */
static Admission *admission_of(const Agent *agent) {
    Admission *admission = agent->admission;
    if (!admission || !memory_is_capped())
        return NULL;
    if (clock_monotonic_ms() - admission->surveyed_ms >= SURVEY_MS)
        survey(admission);
    return admission;
}

/* Whether a run that is not live yet would be part of the leading tree. `root` is NULL for a new tree. */
static bool would_lead(Admission *admission, const char *root) {
    const Run *lead = map_get(registry_live_runs(admission->agent), admission->lead_run.text);
    if (!lead || !is_at_work(lead))
        survey(admission);
    return !*admission->lead_tree.text || (root && strcmp(root, admission->lead_tree.text) <= 0);
}

Error *admission_check_new(Agent *agent, const char *root_trace_id, size_t text_bytes) {
    Admission *admission = admission_of(agent);
    if (!admission)
        return NULL;
    int64_t bytes = RUN_BYTES + MESSAGE_COPIES * (int64_t)text_bytes;
    /* No wait would help the lead's own handoff, or an agent whose tools or neighbours hold the memory. */
    bool needs_no_room = text_bytes <= SHORT_TEXT_BYTES && (root_trace_id || !registry_active_count(agent));
    bool fits =
        memory_fits(root_trace_id ? MEMORY_FOR_ACCEPTED_WORK : MEMORY_FOR_NEW_WORK, bytes) ||
        (would_lead(admission, root_trace_id) && (needs_no_room || memory_fits(MEMORY_FOR_LAST_WORK, bytes)));
    if (!fits)
        return memory_refusal("this run", bytes);
    memory_expect(bytes);
    return NULL;
}

bool admission_may_resume(Agent *agent, const char *root_trace_id) {
    Admission *admission = admission_of(agent);
    return !admission || memory_fits(MEMORY_FOR_ACCEPTED_WORK, RUN_BYTES) ||
           would_lead(admission, root_trace_id);
}

/* A run with children may have work of its own, which they or its parent wait for. */
static bool leads(const Admission *admission, const Run *run) {
    return text_is(run->trace_id, admission->lead_run.text) ||
           (run->state.running_children &&
            (!*admission->lead_tree.text ||
             strcmp(state_root_trace_id(&run->state), admission->lead_tree.text) <= 0));
}

static void forget_waiter(Admission *admission, const char *trace_id) {
    Waiter *waiter = map_get(&admission->waiters, trace_id);
    map_remove(&admission->waiters, trace_id);
    free(waiter);
}

static void announce(Run *run) {
    AUTO(char) message = xformat("memory: %s is out of memory under its cap of %s, and older runs go first",
                                 run->agent->name, size_text((uint64_t)memory_use().cap).text);
    waiting_set(run, WAIT_MEMORY, message);
}

static void wake_waiters(void *user) {
    Admission *admission = user;
    survey(admission);
    AUTO(json_t) waiters = json_copy(admission->waiters.table);
    int64_t granted = 0;
    EACH_ENTRY(Waiter, &(Map){waiters}, waiter) {
        Run *run = map_get(registry_live_runs(admission->agent), waiter_key);
        if (!run || run->state.stop || run->state.end) {
            forget_waiter(admission, waiter_key);
        } else if (leads(admission, run) || memory_fits(MEMORY_FOR_ACCEPTED_WORK, granted + waiter->bytes)) {
            granted += waiter->bytes;
            run_changed(run);
        } else if (!(run->wait_reasons & 1U << WAIT_MEMORY) &&
                   clock_monotonic_ms() - waiter->since_ms >= ANNOUNCE_AFTER_MS) {
            announce(run);
        }
    }
    if (json_object_size(admission->waiters.table))
        timer_set(&admission->timer, SURVEY_MS, wake_waiters, admission);
    else
        timer_clear(&admission->timer);
}

static void add_waiter(Admission *admission, const Run *run, int64_t bytes) {
    Waiter *waiter = map_get(&admission->waiters, run->trace_id);
    if (!waiter) {
        waiter = xalloc(sizeof *waiter);
        waiter->since_ms = clock_monotonic_ms();
        map_put(&admission->waiters, run->trace_id, waiter);
    }
    waiter->bytes = bytes;
    if (!admission->timer.source)
        timer_set(&admission->timer, SURVEY_MS, wake_waiters, admission);
}

static bool may_step(Run *run, int64_t (*bytes_for)(Run *run)) {
    Admission *admission = admission_of(run->agent);
    if (admission) {
        int64_t bytes = bytes_for(run);
        if (!leads(admission, run) && !memory_fits(MEMORY_FOR_ACCEPTED_WORK, bytes)) {
            add_waiter(admission, run, bytes);
            return false;
        }
        memory_expect(bytes);
        run->progress_ms = clock_monotonic_ms();
    }
    if (run->agent->admission && map_get(&run->agent->admission->waiters, run->trace_id)) {
        forget_waiter(run->agent->admission, run->trace_id);
        waiting_set(run, WAIT_MEMORY, NULL);
    }
    return true;
}

static int64_t bytes_for_model(Run *run) {
    return RUN_BYTES + (int64_t)history_bytes(thread_history(run));
}

bool admission_may_call_model(Run *run) {
    return may_step(run, bytes_for_model);
}

bool admission_may_call_tools(Run *run) {
    return may_step(run, bytes_for_results);
}
