/* Asynchronous steps that run one after another, and share the struct that starts with the Sequence.
 *
 *     typedef struct { Sequence sequence; char *name; } Rename;
 *     static Op *look_up(void *self) { Rename *rename = self; return find_start(rename->name, NEXT(self)); }
 *     ...
 *     static Step *const steps[] = {look_up, write_back, NULL};
 *     Rename *rename = sequence_new(sizeof *rename, rename_clear, then);
 *     rename->name = xstrdup(name);
 *     return sequence_run(rename, steps);
 *
 * A sequence is an Op. Once it has ended or is cancelled, no further step runs. The struct lives until its
 * children are done, so a child may write a typed result into one of its fields.
 */
#pragma once

#include "lib/base/op.h"

/* Gets that struct. It starts one child, with NEXT() or NEXT_ANYWAY(), or returns NULL to go straight on. */
typedef Op *Step(void *self);

typedef struct {
    Op op;
    json_t *last;   /* what the latest child gave; in the end, the sequence's result */
    Error *failure; /* how that child failed, after NEXT_ANYWAY() */
    char *doing;    /* optional, and owned: an error is prefixed with it */
    void (*clear)(void *self);
    Step *const *steps, *const *next;
} Sequence;

/* A zeroed struct of `size`. `clear` (or NULL) frees its other fields. Fill it in, then run it. */
void *sequence_new(size_t size, void (*clear)(void *self), Then then);
/* Runs the first step at once. `steps` ends with NULL, and outlives the sequence. */
Op *sequence_run(void *self, Step *const *steps);

/* A failure of the child ends the sequence. */
#define NEXT(self) ((Then){(Op *)(self), sequence_continue, (self)})
/* The next step finds it in `failure`. */
#define NEXT_ANYWAY(self) ((Then){(Op *)(self), sequence_continue_anyway, (self)})
OpDone sequence_continue, sequence_continue_anyway;

/* These end a step, as in `return sequence_end(…)`. This one takes `err` and `result`. */
Op *sequence_end(void *self, Error *err, json_t *result);
/* Ends the sequence with `err`, which is taken; without one, goes straight on. */
Op *sequence_check(void *self, Error *err);
/* Runs the first step again when `child` is done. */
Op *sequence_repeat(void *self, Op *child);
