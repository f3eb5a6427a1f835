/* Creating a service only states a wish; its tasks show what came of it. */
#include "lib/net/url.h"
#include "swarmctl/runtime/cluster/cluster.h"
#include "swarmctl/runtime/engine/engine.h"
#include "swarmctl/runtime/engine/log_frames.h"

enum { POLL_MS = 100, NO_NODE_MS = 3000 };

Op *tasks_start(const char *service, Then then) {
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

const json_t *task_latest(const json_t *tasks, const char *service) {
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

static Op *ask(Job *job) {
    return tasks_start(jstr(job->state, "service"), NEXT(job));
}

static Error *check_placeable(Job *job) {
    const char *why = NULL;
    EACH_ITEM(job->last, task)
        if (has_state(task, "pending") && jstr_is(task, "DesiredState", "running"))
            why = jstr(jget(task, "Status"), "Err");
    if (!why || clock_monotonic_ms() - (uint64_t)jint(job->state, "began") < NO_NODE_MS)
        return NULL;
    return error_remedy(
        error_new(ERR_FAILED, "%s", why),
        "check its `placement` and docker node ls; an agent stays on the node that holds its journal, "
        "until swarmctl down --volumes");
}

/* The manager gives up on the tasks of a node that it has lost, and replaces none that runs once. */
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

static Op *judge(Job *job) {
    const json_t *task = task_latest(job->last, jstr(job->state, "service"));
    bool is_new = !jstr_is(task, "ID", jstr(job->state, "old"));
    Error *err = is_new ? check_accepted(task) : NULL;
    if (err)
        return job_end(job, err, NULL);
    if (is_new && has_started(task) && !(jbool(job->state, "to_end") && has_state(task, "running")))
        return job_end(job, NULL, json_share(task));
    err = check_placeable(job) ?: check_wanted(job->last);
    return err ? job_end(job, err, NULL) : job_repeat(job, op_sleep(POLL_MS, NEXT(job)));
}

static Op *await(const char *service, const char *old, bool to_end, Then then) {
    static Step *const steps[] = {ask, judge, NULL};
    return job_start(steps,
                     json_pack("{s:s, s:s*, s:b, s:I}", "service", service, "old", old, "to_end", to_end,
                               "began", (json_int_t)clock_monotonic_ms()),
                     then);
}

Op *task_await_start(const char *service, const char *old, Then then) {
    return await(service, old, false, then);
}

Op *task_await_end_start(const char *service, Then then) {
    return await(service, NULL, true, then);
}
