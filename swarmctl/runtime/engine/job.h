/* A sequence of asynchronous steps that share some JSON: the shape of all work with the engine. */
#pragma once

#include "lib/base/base.h"

typedef struct Job Job;

/* Starts one child, with NEXT(job) or NEXT_ANYWAY(job), or returns NULL to go straight on. */
typedef Op *Step(Job *job);

struct Job {
    Op op;
    json_t *state;
    json_t *last;   /* what the latest child gave; in the end, the job's result */
    Error *failure; /* how it failed, after NEXT_ANYWAY */
    Step *const *steps, *const *next;
};

/* `steps` ends with NULL. Takes `state`; an error is prefixed with its member `doing`, if any. */
Op *job_start(Step *const *steps, json_t *state, Then then);

/* A failure of the child ends the job. */
#define NEXT(job) THEN(job, job_continue)
/* The next step finds it in `job->failure`. */
#define NEXT_ANYWAY(job) THEN(job, job_continue_anyway)
OpDone job_continue, job_continue_anyway;

/* These end a step: `return job_end(…)`. They take `err` and `result`. */
Op *job_end(Job *job, Error *err, json_t *result);
/* Runs the first step again when `child` is done. */
Op *job_repeat(Job *job, Op *child);

/* Takes `value`. */
void job_set(Job *job, const char *key, json_t *value);
