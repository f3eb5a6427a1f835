/* Removing whole finished trees, whose runs lie in several journals. A message may come to an old thread at
 * any moment, so the top run's journal decides: top runs go first, and then the runs whose top has gone. */
#include "agentd/front/prune.h"

#include "agentd/api/route.h"
#include "agentd/audit/audit.h"
#include "agentd/front/front_door.h"
#include "agentd/front/tasks/dispatch.h"
#include "agentd/run/thread.h"
#include "agentd/store/pruning.h"

#include "lib/base/log.h"

enum { FIRST_CHECK_MS = 2000, LONGEST_INTERVAL_MS = 3600000 };

/* Every agent takes each step before any takes the next. A survey's result is the next step's `keep`. */
typedef enum { SURVEY_WORK, REMOVE_TOPS, SURVEY_TOPS, REMOVE_REST, ERASE_AUDIT } Step;

/* This agent's part of {step, before_ms, keep?}. */
static Op *pruning_here(const json_t *order, Then then) {
    int64_t step = jint(order, "step"), before_ms = jint(order, "before_ms");
    if (step == ERASE_AUDIT) {
        audit_erase(before_ms);
        return op_return(NULL, json_integer(0), then);
    }
    if (step != REMOVE_TOPS && step != REMOVE_REST)
        return pruning_survey_start(before_ms, step == SURVEY_TOPS, then);
    thread_forget_all();
    return pruning_start(before_ms, step == REMOVE_TOPS, jget(order, "keep"), then);
}

static Op *pruning_route_start(Request *request, Then then) {
    return pruning_here(request->body, then);
}

static const Route pruning_route = {"POST", "/sweep", ALLOW_ADMIN, .start = pruning_route_start};
TABLE_ROW(routes, pruning_route);

typedef struct {
    Op op;
    FrontDoor *front;
    json_t *order;
    Step last_step; /* the audit trail's comes last, since removing a run leaves its start there */
    json_int_t total;
} Prune;

/* Every agent's result, or the first that failed. */
static Error *gather(const json_t *results, json_t *each) {
    json_array_append(each, json_array_get(results, 0));
    EACH_MEMBER(json_array_get(results, 1), name, answer) {
        if (jget(answer, "error"))
            return error_remedy(
                error_wrap(error_from_json(ERR_UNAVAILABLE, jget(answer, "error")), "agent %s", name),
                "pruning needs every agent: see swarmctl status");
        json_array_append(each, jget(answer, "result"));
    }
    return NULL;
}

static void take_step(Prune *prune, int64_t step);

static void step_taken(Error *err, json_t *results, void *user) {
    Prune *prune = user;
    AUTO(json_t) outcomes = json_array();
    err = err ?: gather(results, outcomes);
    json_decref(results);
    jset(prune->order, "keep", json_array());
    EACH_ITEM(outcomes, outcome) {
        prune->total += json_integer_value(outcome);
        json_array_extend(jget(prune->order, "keep"), outcome);
    }
    int64_t step = jint(prune->order, "step");
    if (!err && !op_stopped(&prune->op) && step < prune->last_step) {
        take_step(prune, step + 1);
        return;
    }
    if (prune->total)
        log_info(NULL, "pruned %lld runs", (long long)prune->total);
    op_finish(&prune->op, err, json_pack("{s:I}", "runs", prune->total));
}

static void take_step(Prune *prune, int64_t step) {
    jset(prune->order, "step", json_integer(step));
    Op *all = op_all(false, THEN(prune, step_taken));
    pruning_here(prune->order, op_all_slot(all));
    front_door_ask_start(prune->front, NULL, &(HttpRequest){.url = "/sweep", .json = prune->order},
                         op_all_slot(all));
}

static void tasks_pruned(Error *err, json_t *count, void *user) {
    Prune *prune = user;
    prune->total = json_integer_value(count);
    json_decref(count);
    if (err || op_stopped(&prune->op))
        op_finish(&prune->op, error_wrap(err, "remove old Task runs"), NULL);
    else
        take_step(prune, SURVEY_WORK);
}

static void prune_clear(void *self) {
    json_decref(((Prune *)self)->order);
}

static Op *prune_start(FrontDoor *front, uint64_t age_ms, bool erases_audit, Then then) {
    static const OpType type = {.size = sizeof(Prune), .clear = prune_clear};
    Prune *prune = op_new(&type, then);
    prune->order = json_pack("{s:I}", "before_ms", (json_int_t)MAX(clock_unix_ms() - (int64_t)age_ms, 0));
    prune->front = front;
    prune->last_step = erases_audit ? ERASE_AUDIT : REMOVE_REST;
    dispatch_prune_start(jint(prune->order, "before_ms"), THEN(prune, tasks_pruned));
    return &prune->op;
}

static Op *prune_route_start(Request *request, Then then) {
    const json_t *age = jget(request->body, "older_than_s");
    bool erases_audit = jbool(request->body, "audit");
    Op *op = prune_start(request->front, (uint64_t)(json_number_value(age) * 1000), erases_audit, then);
    audit_note(request->caller.name, "prune", NULL, NULL,
               json_pack("{s:O, s:b}", "older_than_s", age, "audit", erases_audit));
    return op;
}

static const Route prune_route = {"POST", "/prune", ALLOW_ADMIN, .front_only = true,
                                  .start = prune_route_start};
TABLE_ROW(routes, prune_route);

typedef struct Retention {
    uint64_t ms;
    Timer timer;
    Op *running;
} Retention;

static void check_retention(void *user);

static void retention_applied(Error *err, json_t *result, void *user) {
    FrontDoor *front = user;
    Retention *retention = front->retention;
    retention->running = NULL;
    if (err && !error_is(err, ERR_CANCELLED))
        log_warn(NULL, "apply the retention: %s", err->message);
    if (retention->ms)
        timer_set(&retention->timer, MIN(MAX(retention->ms / 4, FIRST_CHECK_MS), LONGEST_INTERVAL_MS),
                  check_retention, front);
    error_free(err);
    json_decref(result);
}

static void check_retention(void *user) {
    FrontDoor *front = user;
    front->retention->running =
        prune_start(front, front->retention->ms, false, (Then){.done = retention_applied, .user = front});
}

void prune_set_retention(FrontDoor *front, uint64_t retention_ms) {
    Retention *retention = front->retention = front->retention ?: xalloc(sizeof *retention);
    retention->ms = retention_ms;
    timer_clear(&retention->timer);
    if (retention->running)
        op_cancel(retention->running);
    else if (retention_ms)
        timer_set(&retention->timer, FIRST_CHECK_MS, check_retention, front);
}
