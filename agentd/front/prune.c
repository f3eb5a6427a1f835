/* Removing whole finished trees, whose runs lie in several journals. A message may come to an old thread at
 * any moment, so the top run's journal decides: top runs go first, and then the runs whose top has gone. */
#include "agentd/front/prune.h"

#include "agentd/api/routes/sweep.h"
#include "agentd/front/tasks/dispatch.h"
#include "lib/base/log.h"
#include "lib/base/sequence.h"

enum { FIRST_CHECK_MS = 2000, LONGEST_INTERVAL_MS = 3600000 };

typedef struct {
    Sequence sequence;
    FrontDoor *front;
    SweepOrder order;
    bool erases_audit;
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

/* Has every process take the step of `order`. */
static Op *sweep_all(void *self) {
    Prune *prune = self;
    AUTO(json_t) body = sweep_order_to_json(&prune->order);
    Op *all = op_all(false, NEXT(self));
    sweep_start(prune->front->router, &prune->order, op_all_slot(all));
    front_door_ask_start(prune->front, NULL, &(HttpRequest){.url = "/sweep", .json = body}, op_all_slot(all));
    return all;
}

static Op *take_outcomes(void *self) {
    Prune *prune = self;
    AUTO(json_t) outcomes = json_array();
    Error *err = gather(prune->sequence.last, outcomes);
    json_decref(prune->order.keep);
    prune->order.keep = json_array();
    EACH_ITEM(outcomes, outcome) {
        prune->total += json_integer_value(outcome);
        json_array_extend(prune->order.keep, outcome);
    }
    prune->order.step++;
    return sequence_check(self, err);
}

static Op *repeat_until_runs_are_gone(void *self) {
    Prune *prune = self;
    return prune->order.step < SWEEP_FINISH ? sequence_repeat(self, NULL) : NULL;
}

/* After the runs, as only those can be removed while the disk is full. */
static Op *remove_task_runs(void *self) {
    Prune *prune = self;
    return dispatch_prune_start(prune->front, prune->order.before_ms, NEXT_ANYWAY(self));
}

/* The audit trail comes last, since removing a run leaves its start there. */
static Op *finish(void *self) {
    Prune *prune = self;
    if (prune->sequence.failure)
        return sequence_check(self, error_wrap(MOVE(prune->sequence.failure), "remove old Task runs"));
    prune->total += json_integer_value(prune->sequence.last);
    if (!prune->erases_audit)
        prune->order.before_ms = 0;
    return sweep_all(self);
}

static Op *report(void *self) {
    return sequence_end(self, NULL, json_pack("{s:I}", "runs", ((Prune *)self)->total));
}

static void prune_clear(void *self) {
    Prune *prune = self;
    if (prune->total)
        log_info(NULL, "pruned %lld runs", (long long)prune->total);
    json_decref(prune->order.keep);
}

static Op *prune_start(FrontDoor *front, uint64_t age_ms, bool erases_audit, Then then) {
    static Step *const steps[] = {sweep_all,        take_outcomes, repeat_until_runs_are_gone,
                                  remove_task_runs, finish,        take_outcomes,
                                  report,           NULL};
    Prune *prune = sequence_new(sizeof *prune, prune_clear, then);
    prune->front = front;
    prune->order = (SweepOrder){SWEEP_SURVEY_WORK, MAX(clock_unix_ms() - (int64_t)age_ms, 0), NULL};
    prune->erases_audit = erases_audit;
    return sequence_run(prune, steps);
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
