/* Removing whole finished trees, whose runs lie in several journals. A message may come to an old thread at
 * any moment, so the top run's journal decides: top runs go first, and then the runs whose top has gone. */
#include "agentd/front/prune.h"

#include "agentd/api/routes/sweep.h"
#include "agentd/front/tasks/dispatch.h"
#include "lib/base/log.h"

enum { FIRST_CHECK_MS = 2000, LONGEST_INTERVAL_MS = 3600000 };

typedef struct {
    Op op;
    FrontDoor *front;
    SweepOrder order;
    SweepStep last_step; /* the audit trail's comes last, since removing a run leaves its start there */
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

static void take_step(Prune *prune, SweepStep step);

static void step_taken(Error *err, json_t *results, void *user) {
    Prune *prune = user;
    AUTO(json_t) outcomes = json_array();
    err = err ?: gather(results, outcomes);
    json_decref(results);
    json_decref(prune->order.keep);
    prune->order.keep = json_array();
    EACH_ITEM(outcomes, outcome) {
        prune->total += json_integer_value(outcome);
        json_array_extend(prune->order.keep, outcome);
    }
    SweepStep step = prune->order.step;
    if (!err && !op_stopped(&prune->op) && step < prune->last_step) {
        take_step(prune, (SweepStep)(step + 1));
        return;
    }
    if (prune->total)
        log_info(NULL, "pruned %lld runs", (long long)prune->total);
    op_finish(&prune->op, err, json_pack("{s:I}", "runs", prune->total));
}

static void take_step(Prune *prune, SweepStep step) {
    prune->order.step = step;
    AUTO(json_t) body = sweep_order_to_json(&prune->order);
    Op *all = op_all(false, THEN(prune, step_taken));
    sweep_start(prune->front->router, &prune->order, op_all_slot(all));
    front_door_ask_start(prune->front, NULL, &(HttpRequest){.url = "/sweep", .json = body}, op_all_slot(all));
}

static void tasks_pruned(Error *err, json_t *count, void *user) {
    Prune *prune = user;
    prune->total = json_integer_value(count);
    json_decref(count);
    if (err || op_stopped(&prune->op))
        op_finish(&prune->op, error_wrap(err, "remove old Task runs"), NULL);
    else
        take_step(prune, SWEEP_SURVEY_WORK);
}

static void prune_clear(void *self) {
    json_decref(((Prune *)self)->order.keep);
}

static Op *prune_start(FrontDoor *front, uint64_t age_ms, bool erases_audit, Then then) {
    static const OpType type = {.size = sizeof(Prune), .clear = prune_clear};
    Prune *prune = op_new(&type, then);
    prune->order.before_ms = MAX(clock_unix_ms() - (int64_t)age_ms, 0);
    prune->front = front;
    prune->last_step = erases_audit ? SWEEP_ERASE_AUDIT : SWEEP_REMOVE_REST;
    dispatch_prune_start(prune->front, prune->order.before_ms, THEN(prune, tasks_pruned));
    return &prune->op;
}

static Op *prune_route_start(Request *request, Then then) {
    const json_t *age = jget(request->body, "older_than_s");
    bool erases_audit = jbool(request->body, "audit");
    Op *op = prune_start(request->front, (uint64_t)(json_number_value(age) * 1000), erases_audit, then);
    request_audit(request, "prune", NULL, NULL,
                  json_pack("{s:O, s:b}", "older_than_s", age, "audit", erases_audit));
    return op;
}

static const Route prune_route = {"POST", "/prune", ALLOW_ADMIN, .front_only = true,
                                  .start = prune_route_start};
TABLE_ROW(routes, prune_route);

struct Retention {
    FrontDoor *front;
    uint64_t ms;
    Timer timer;
    Op *running;
};

Retention *retention_new(FrontDoor *front) {
    Retention *retention = xalloc(sizeof *retention);
    retention->front = front;
    return retention;
}

static void check_retention(void *user);

static void retention_applied(Error *err, json_t *result, void *user) {
    Retention *retention = user;
    retention->running = NULL;
    if (err && !error_is(err, ERR_CANCELLED))
        log_warn(NULL, "apply the retention: %s", err->message);
    if (retention->ms)
        timer_set(&retention->timer, MIN(MAX(retention->ms / 4, FIRST_CHECK_MS), LONGEST_INTERVAL_MS),
                  check_retention, retention);
    error_free(err);
    json_decref(result);
}

static void check_retention(void *user) {
    Retention *retention = user;
    retention->running = prune_start(retention->front, retention->ms, false,
                                     (Then){.done = retention_applied, .user = retention});
}

void retention_set(Retention *retention, uint64_t ms) {
    retention->ms = ms;
    timer_clear(&retention->timer);
    if (retention->running)
        op_cancel(retention->running);
    else if (ms)
        timer_set(&retention->timer, FIRST_CHECK_MS, check_retention, retention);
}
