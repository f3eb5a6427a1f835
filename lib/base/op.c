/* An Op is finished once it has an outcome, and complete once its `done` has run and it is freed. It
 * completes only from the loop, and only when it has no children left, so a child's callback can always use
 * its parent's memory. `step` holds the one thing that the loop is to do for it next: wind it down after a
 * cancel, or complete it. */
#include "lib/base/op.h"

#include "lib/base/base.h"

static void complete(void *user);

static void complete_when_childless(Op *op) {
    if (op->finished && LIST_EMPTY(&op->children))
        soon_set(&op->step, complete, op);
}

static void complete(void *user) {
    Op *op = user;
    if (!LIST_EMPTY(&op->children))
        return; /* a child was started meanwhile, and its completion calls this again */
    timer_clear(&op->deadline);
    if (op->type->clear)
        op->type->clear(op);
    if (op->then.done) {
        op->then.done(op->error, op->result, op->then.user);
    } else {
        error_free(op->error);
        json_decref(op->result);
    }
    if (op->then.parent) {
        LIST_REMOVE(op, sibling);
        complete_when_childless(op->then.parent);
    }
    error_free(op->cancelled);
    error_free(op->late);
    free(op);
}

void *op_new(const OpType *type, Then then) {
    Op *op = xalloc(type->size);
    op->type = type;
    op->then = then;
    if (then.parent) {
        LIST_INSERT_HEAD(&then.parent->children, op, sibling);
        if (then.parent->finished)
            op_cancel(op);
    }
    return op;
}

bool op_stopped(const Op *op) {
    return op->finished || op->cancelled;
}

void op_finish(Op *op, Error *err, json_t *result) {
    if (op->finished) {
        error_free(err);
        json_decref(result);
        return;
    }
    op->finished = true;
    op->error = err;
    op->result = result;
    soon_clear(&op->step);
    Op *child;
    LIST_FOREACH(child, &op->children, sibling)
        if (!op_stopped(child))
            op_cancel(child);
    complete_when_childless(op);
}

void op_forward(Error *err, json_t *result, void *op) {
    op_finish(op, err, result);
}

void op_cancel_with(Op *op, Error *why) {
    if (op_stopped(op)) {
        error_free(why);
        return;
    }
    op->cancelled = why;
    if (op->type->cancel)
        soon_set(&op->step, op->type->cancel, op);
    else
        op_finish(op, error_copy(why), NULL);
}

void op_cancel(Op *op) {
    op_cancel_with(op, error_new(ERR_CANCELLED, "cancelled"));
}

static void ran_late(void *user) {
    Op *op = user;
    op_cancel_with(op, MOVE(op->late));
}

Op *op_limit(Op *op, uint64_t ms, Error *why) {
    error_free(op->late);
    op->late = why;
    op->paused_left_ms = 0;
    if (ms)
        timer_set(&op->deadline, ms, ran_late, op);
    else
        timer_clear(&op->deadline);
    return op;
}

void op_pause_limits(Op *op, bool paused) {
    if (paused && op->late && op->deadline.source) {
        op->paused_left_ms = MAX(timer_left_ms(&op->deadline), 1);
        timer_clear(&op->deadline);
    } else if (!paused && op->paused_left_ms) {
        op_limit(op, op->paused_left_ms, MOVE(op->late));
    }
    Op *child;
    LIST_FOREACH(child, &op->children, sibling)
        op_pause_limits(child, paused);
}

static const OpType plain_type = {.size = sizeof(Op)};

Op *op_return(Error *err, json_t *result, Then then) {
    Op *op = op_new(&plain_type, then);
    op_finish(op, err, result);
    return op;
}

static void slept(void *op) {
    op_finish(op, NULL, NULL);
}

Op *op_sleep(uint64_t ms, Then then) {
    Op *op = op_new(&plain_type, then);
    timer_set(&op->deadline, ms, slept, op);
    return op;
}

typedef struct {
    Op op;
    bool fail_fast;
    size_t pending;
    json_t *results;
    Error *first_error;
} All;

typedef struct {
    All *all;
    size_t index;
} Slot;

static void all_clear(void *self) {
    All *all = self;
    json_decref(all->results);
    error_free(all->first_error);
}

static void slot_done(Error *err, json_t *result, void *user) {
    Slot slot = *(Slot *)user;
    free(user);
    All *all = slot.all;
    if (result)
        json_array_set_new(all->results, slot.index, result);
    if (all->first_error)
        error_free(err);
    else
        all->first_error = err;
    if (--all->pending && !(all->fail_fast && all->first_error))
        return;
    json_t *results = all->first_error ? NULL : json_incref(all->results);
    op_finish(&all->op, MOVE(all->first_error), results);
}

static Then new_slot(All *all, size_t index) {
    Slot *slot = xalloc(sizeof *slot);
    *slot = (Slot){all, index};
    all->pending++;
    return (Then){&all->op, slot_done, slot};
}

Op *op_all(bool fail_fast, Then then) {
    static const OpType type = {.size = sizeof(All), .clear = all_clear};
    All *all = op_new(&type, then);
    all->fail_fast = fail_fast;
    all->results = json_array();
    op_return(NULL, NULL, new_slot(all, 0)); /* completes a group that gets no children */
    return &all->op;
}

Then op_all_slot(Op *op) {
    All *all = (All *)op;
    json_array_append_new(all->results, json_null());
    return new_slot(all, json_array_size(all->results) - 1);
}

typedef struct {
    bool done;
    Error *err;
    json_t *result;
} Outcome;

static Op *awaited;

static void keep_outcome(Error *err, json_t *result, void *user) {
    *(Outcome *)user = (Outcome){true, err, result};
    awaited = NULL;
}

Error *op_await(Op *op, json_t **result) {
    Outcome outcome = {0};
    op->then.done = keep_outcome;
    op->then.user = &outcome;
    awaited = op;
    loop_run_until(&outcome.done);
    if (result && !outcome.err)
        *result = outcome.result;
    else
        json_decref(outcome.result);
    return outcome.err;
}

void op_interrupt_await(Error *why) {
    if (awaited)
        op_cancel_with(awaited, why);
    else
        error_free(why);
}
