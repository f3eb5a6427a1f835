/* The one shape of asynchronous work.
 *
 * - A `*_start` function always returns an Op; even instant failure arrives by callback.
 * - `done` runs exactly once, from the loop, never inside start, finish or cancel. The Op dies when it
 * returns.
 * - An Op completes after its children. Finishing or cancelling it cancels them, and those started later too.
 *   Their `done` still runs, with the parent's memory intact; a second op_finish() is ignored.
 */
#pragma once

#include <jansson.h>

#include "lib/base/error.h"
#include "lib/base/loop.h"

typedef struct Op Op;

/* Takes `err` and `result`. */
typedef void OpDone(Error *err, json_t *result, void *user);

/* Who owns an Op and what happens after it. Any field may be NULL. */
typedef struct {
    Op *parent;
    OpDone *done;
    void *user;
} Then;
/* A child of `self`, a struct that starts with an Op; `done` gets `self`. */
#define THEN(self, done) ((Then){&(self)->op, (done), (self)})
/* Owned by nobody; the outcome is dropped. */
#define DETACHED ((Then){0})

typedef struct {
    size_t size; /* of the struct that starts with the Op */
    /* Optional: stops its I/O and frees its fields, from the loop, just before `done`. */
    void (*clear)(void *self);
    /* Optional: winds down in its own time, then calls op_finish(). Its children are not cancelled for it.
     * Runs from the loop; the reason is in `op.cancelled`. Without it, a cancel finishes the Op at once. */
    void (*cancel)(void *self);
} OpType;

struct Op {
    const OpType *type;
    Then then;
    LIST_HEAD(, Op) children;
    LIST_ENTRY(Op) sibling;
    Error *cancelled; /* why, once asked to stop */
    bool finished;
    Error *error;
    json_t *result;
    Soon step;
    Timer deadline;
    Error *late;
    uint64_t paused_left_ms; /* of its limit, while op_pause_limits() holds that */
};

/* A zeroed struct of `type->size`. If the parent has stopped, the Op is already cancelled: see op_stopped().
 */
void *op_new(const OpType *type, Then then);
/* Takes `err` and `result`. */
void op_finish(Op *op, Error *err, json_t *result);
/* An OpDone that finishes its `user` with the child's outcome: THEN(self, op_forward). */
void op_forward(Error *err, json_t *result, void *op);
/* Finished or cancelled: start no more I/O and report no more progress. */
bool op_stopped(const Op *op);
void op_cancel(Op *op);
/* The Op fails with `why`, which is taken. */
void op_cancel_with(Op *op, Error *why);
/* Cancels it with `why` (taken) after `ms`; 0 is no limit. Returns `op`. */
Op *op_limit(Op *op, uint64_t ms, Error *why);
/* Stops the clocks of the limits that it and the Ops below it have now, or starts them again. */
void op_pause_limits(Op *op, bool paused);

/* Completes with this outcome, which is taken. */
Op *op_return(Error *err, json_t *result, Then then);
Op *op_sleep(uint64_t ms, Then then);

/* Runs children side by side and gives the array of their results, in the order of op_all_slot() calls. The
 * first error fails the whole: at once with `fail_fast`, else after the rest have ended. Add every slot
 * before returning to the loop. */
Op *op_all(bool fail_fast, Then then);
Then op_all_slot(Op *all);

/* For the top of a program: AWAIT(&result, thing_start(input, AWAITED)) runs the loop until the Op is done
 * and returns its error. `result` may be NULL. */
#define AWAITED DETACHED
#define AWAIT(result, op) op_await((op), (result))
MUST_USE Error *op_await(Op *op, json_t **result);
/* Cancels the Op being awaited, if any, with `why` (taken). For signal handlers on the loop. */
void op_interrupt_await(Error *why);
