/* A run's state: a function of its records and nothing else. docs/durability.md lists the records. */
#pragma once

#include "lib/base/base.h"
#include "lib/base/map.h"

typedef struct {
    int64_t input_tokens, output_tokens, cached_tokens;
    double cost_usd, budget_usd; /* the second counts unknown prices at the default */
    bool cost_unknown;
} Usage;

void usage_add(Usage *usage, const json_t *call);
json_t *usage_to_json(const Usage *usage);

/* The message id of reasoning starts with this. */
#define REASONING_MARK 'r'

/* A handoff. The records are borrowed from the state. */
typedef struct Child {
    TAILQ_ENTRY(Child) link;
    const char *trace_id, *agent;
    const json_t *started, *ended;
    size_t started_place;
    const json_t *stop; /* the error that it is being stopped with */
    const char *cursor; /* the id of the last event that was saved */
    const json_t *said; /* its last whole message */
    json_t *open;       /* the runs, steps and questions below that have begun and not ended */
    bool loose;         /* given up on, and still to be told so */
    /* Not state: what follows it in this process, and what waits for its end. */
    struct Link *driver;
    LIST_HEAD(, Waiting) waiters;
} Child;

typedef struct {
    json_t *records;
    const json_t *accepted, *stopping, *ended;
    size_t ended_place;
    uint64_t clock_ms; /* time spent at work, as of the last record */

    json_t *messages;    /* this run's part of the conversation */
    const json_t *reply; /* the model's latest message, until the conversation moves on */
    size_t reply_place, step_place;
    const json_t *text; /* the answer so far */
    int64_t turns;

    /* The latest reply's calls. */
    const json_t *calls;
    json_t *progress; /* for each: null, true once started, then its latest record */
    size_t calls_left;
    const char *next_model;
    json_t *rounds; /* digests of earlier calls with their results */
    int64_t repeats;

    json_t *stages; /* by occasion and stage: true once begun, then its outcome */
    json_t *asides; /* answers by key */
    json_t *memos;  /* what it has the thread remember */

    json_t *asked;     /* own questions by key: {question, answer?} */
    json_t *questions; /* open ones by id, children's included */

    TAILQ_HEAD(Children, Child) children;
    Map children_by_key; /* by trace id too */
    size_t running_children, loose_children;
    const char *owner;    /* who has the conversation, once that is on record */
    const Child *visitor; /* the handoff that holds it, or gave the last word */

    json_t *message_ids; /* of all text on record */
    const json_t *missing_tools;
    Usage usage; /* of the tree */
    bool scripted;
    int64_t crashes; /* since the last step that finished */
} RunState;

void state_init(RunState *state);
void state_clear(RunState *state);
/* Keeps a reference to the record. */
void state_apply(RunState *state, const json_t *record);

const char *state_trace_id(const RunState *state);
const char *state_thread_id(const RunState *state);
const char *state_status(const RunState *state);
/* Ended, with no child left to follow or cancel. */
bool state_is_settled(const RunState *state);

/* The run object, from its first record and its last (NULL while it runs); and from the whole state. */
json_t *run_object_of_records(const json_t *accepted, const json_t *ended);
json_t *run_object(const RunState *state);
