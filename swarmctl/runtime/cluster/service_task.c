/* Creating a service succeeds even if it can never run; only its service tasks show whether it does. */
#include "lib/net/url.h"
#include "swarmctl/runtime/cluster/cluster.h"
#include "swarmctl/runtime/engine/engine.h"
#include "swarmctl/runtime/engine/log_frames.h"

enum { POLL_MS = 100, NO_NODE_MS = 3000 };

Op *service_tasks_start(const char *service, Then then) {
    AUTO(json_t) filters = json_pack("{s:[s]}", "service", service);
    AUTO(char) text = json_compact(filters);
    AUTO(char) escaped = url_escape(text);
    return engine_start(ENGINE_FIND, then, "/tasks?filters=%s", escaped);
}

static int64_t created_ns(const json_t *task) {
    return engine_time_ns(jstr_or(task, "CreatedAt", ""));
}

static bool has_state(const json_t *task, const char *states) {
    return strstr(states, jstr_or(jget(task, "Status"), "State", "?"));
}

static bool has_started(const json_t *task) {
    return has_state(task, "running complete failed shutdown rejected");
}

const json_t *service_task_latest(const json_t *tasks, const char *service) {
    const json_t *latest = NULL;
    EACH_ITEM(tasks, task) {
        bool better =
            !latest || (has_started(task) == has_started(latest) ? created_ns(task) > created_ns(latest)
                                                                 : has_started(task));
        if (better && jstr_is(task, "ServiceID", service))
            latest = task;
    }
    return latest;
}

typedef struct {
    Sequence sequence;
    const char *service, *old;
    bool to_end;
    uint64_t began_ms;
} Wait;

static Op *ask(void *self) {
    Wait *wait = self;
    return service_tasks_start(wait->service, NEXT(self));
}

static Error *check_placeable(const Wait *wait) {
    const char *why = NULL;
    EACH_ITEM(wait->sequence.last, task)
        if (has_state(task, "pending") && jstr_is(task, "DesiredState", "running"))
            why = jstr(jget(task, "Status"), "Err");
    if (!why || clock_monotonic_ms() - wait->began_ms < NO_NODE_MS)
        return NULL;
    return error_remedy(
        error_new(ERR_FAILED, "%s", why),
        "check its `placement` and docker node ls; an agent stays on the node that holds its journal, "
        "until swarmctl down --volumes");
}

/* The manager gives up on the service tasks of a node that it has lost, and replaces none that runs once. */
static Error *check_wanted(const json_t *tasks) {
    bool wanted = !json_array_size(tasks);
    EACH_ITEM(tasks, task)
        wanted = wanted || !jstr_is(task, "DesiredState", "shutdown");
    return wanted ? NULL
                  : error_remedy(error_new(ERR_FAILED, "its node is lost"),
                                 "again, once docker node ls shows that node ready");
}

/* A container that never ran has no log to say why. */
static Error *check_accepted(const json_t *task) {
    const char *why = jstr_or(jget(task, "Status"), "Err", "");
    if (!has_state(task, "rejected") && !text_after(why, "starting container failed"))
        return NULL;
    Error *err = error_new(ERR_FAILED, "its node refused it: %s", why);
    if (has_state(task, "rejected"))
        return error_remedy(err, "check that every node can pull from the --registry");
    bool port_is_taken = strstr(why, "address already in use") || strstr(why, "port is already allocated");
    return port_is_taken ? error_remedy(err, "free that port on the node; for up, choose another with --port")
                         : err;
}

static Op *judge(void *self) {
    Wait *wait = self;
    const json_t *task = service_task_latest(wait->sequence.last, wait->service);
    bool is_new = !jstr_is(task, "ID", wait->old);
    Error *err = is_new ? check_accepted(task) : NULL;
    if (err)
        return sequence_end(self, err, NULL);
    if (is_new && has_started(task) && !(wait->to_end && has_state(task, "running")))
        return sequence_end(self, NULL, json_share(task));
    err = check_placeable(wait) ?: check_wanted(wait->sequence.last);
    return err ? sequence_end(self, err, NULL) : sequence_repeat(self, op_sleep(POLL_MS, NEXT(self)));
}

static Op *await(const char *service, const char *old, bool to_end, Then then) {
    static Step *const steps[] = {ask, judge, NULL};
    Wait *wait = sequence_new(sizeof *wait, NULL, then);
    wait->service = service;
    wait->old = old;
    wait->to_end = to_end;
    wait->began_ms = clock_monotonic_ms();
    return sequence_run(wait, steps);
}

Op *service_task_await_start(const char *service, const char *old, Then then) {
    return await(service, old, false, then);
}

Op *service_task_await_end_start(const char *service, Then then) {
    return await(service, NULL, true, then);
}
