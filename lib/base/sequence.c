#include "lib/base/sequence.h"

#include "lib/base/base.h"

static void sequence_clear(void *self) {
    Sequence *sequence = self;
    if (sequence->clear)
        sequence->clear(self);
    json_decref(sequence->last);
    error_free(sequence->failure);
    free(sequence->doing);
}

void *sequence_new(size_t size, void (*clear)(void *self), Then then) {
    /* An Op keeps its type, but reads the size only when it is made. */
    static const OpType type = {.clear = sequence_clear};
    Sequence *sequence = op_new(&(OpType){.size = size}, then);
    sequence->op.type = &type;
    sequence->clear = clear;
    return sequence;
}

static void advance(Sequence *sequence) {
    while (!op_stopped(&sequence->op)) {
        Step *step = *sequence->next++;
        if (!step)
            sequence_end(sequence, NULL, MOVE(sequence->last));
        else if (step(sequence))
            return;
    }
}

Op *sequence_run(void *self, Step *const *steps) {
    Sequence *sequence = self;
    sequence->steps = sequence->next = steps;
    advance(sequence);
    return &sequence->op;
}

void sequence_continue_anyway(Error *err, json_t *result, void *user) {
    Sequence *sequence = user;
    json_decref(sequence->last);
    error_free(sequence->failure);
    sequence->last = result;
    sequence->failure = err;
    advance(sequence);
}

void sequence_continue(Error *err, json_t *result, void *user) {
    if (err)
        sequence_end(user, err, result);
    else
        sequence_continue_anyway(NULL, result, user);
}

Op *sequence_end(void *self, Error *err, json_t *result) {
    Sequence *sequence = self;
    op_finish(&sequence->op, sequence->doing ? error_wrap(err, "%s", sequence->doing) : err, result);
    return &sequence->op;
}

Op *sequence_check(void *self, Error *err) {
    return err ? sequence_end(self, err, NULL) : NULL;
}

Op *sequence_repeat(void *self, Op *child) {
    Sequence *sequence = self;
    sequence->next = sequence->steps;
    return child;
}
