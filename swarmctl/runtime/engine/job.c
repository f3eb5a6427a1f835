#include "swarmctl/runtime/engine/job.h"

static void job_clear(void *self) {
    Job *job = self;
    json_decref(job->state);
    json_decref(job->last);
    error_free(job->failure);
}

static void advance(Job *job) {
    while (!op_stopped(&job->op)) {
        Step *step = *job->next++;
        if (!step)
            job_end(job, NULL, MOVE(job->last));
        else if (step(job))
            return;
    }
}

Op *job_start(Step *const *steps, json_t *state, Then then) {
    static const OpType type = {.size = sizeof(Job), .clear = job_clear};
    Job *job = op_new(&type, then);
    job->state = state;
    job->steps = job->next = steps;
    advance(job);
    return &job->op;
}

void job_continue_anyway(Error *err, json_t *result, void *user) {
    Job *job = user;
    json_decref(job->last);
    error_free(job->failure);
    job->last = result;
    job->failure = err;
    advance(job);
}

void job_continue(Error *err, json_t *result, void *user) {
    if (err)
        job_end(user, err, result);
    else
        job_continue_anyway(NULL, result, user);
}

Op *job_end(Job *job, Error *err, json_t *result) {
    const char *doing = jstr(job->state, "doing");
    op_finish(&job->op, doing ? error_wrap(err, "%s", doing) : err, result);
    return &job->op;
}

Op *job_repeat(Job *job, Op *child) {
    job->next = job->steps;
    return child;
}

void job_set(Job *job, const char *key, json_t *value) {
    json_object_set_new(job->state, key, value);
}
