/* The state of a Task run, in its two halves. The agent that does the steps has a WorkState. The front door
 * has a DispatchState, which holds the WorkState that it saw last. Their JSON is what is stored, and what an
 * agent sends to the front door, so its keys must not change. */
#pragma once

#include "lib/spec/rows.h"
#include "lib/spec/task.h"

/* Both halves start with this. */
typedef struct {
    char *id, *caller;
    int64_t version; /* how often it has been saved */
    bool yolo;
    Task *task; /* stored apart, as it never changes; NULL in a DispatchState's `work` */
} TaskRunHead;

typedef enum {
    STEP_PENDING,
    STEP_RUNNING,
    STEP_RETRYING,
    STEP_COMPLETED,
    STEP_FAILED,
    STEP_CANCELLED
} StepStatus;

typedef struct {
    char *name; /* in `past`: the step's index, in decimal */
    StepStatus status;
    int64_t attempts;
    char *trace_id; /* of a prompt step's latest run */
    char *error;
} StepProgress;

typedef struct {
    char *path;
    int64_t bytes;
    char *blake2b;
} TaskFile;
typedef LIST_OF(TaskFile) TaskFiles;

typedef enum { TASK_UNFINISHED, TASK_COMPLETED, TASK_FAILED, TASK_CANCELLED } TaskOutcome;

typedef struct {
    TaskRunHead head;
    char *model;           /* the agent's when the work began */
    int64_t step;          /* the index of the current one */
    StepProgress progress; /* of the current step */
    /* Earlier steps, but for those that completed at once and had no run: so a save stays small. */
    LIST_OF(StepProgress) past;
    json_t *questions; /* of the current step's run, as the API shows them */
    TaskFiles files;   /* those verified so far */
    TaskOutcome outcome;
    json_t *error; /* from error_to_json(), as are the other errors here */
    int64_t ended_ms;
} WorkState;

/* A file among a run's materials. `task` and `run` made it, or are NULL if it is nobody's output. */
typedef struct {
    char *path, *task, *run;
} TaskInput;

typedef struct {
    TaskRunHead head;
    char *key; /* for idempotency */
    int64_t started_ms;
    LIST_OF(TaskInput) inputs;
    int64_t unlisted_inputs;
    TextList materials_from; /* the ids of the runs that gave an input */
    json_t *lineage;         /* from a Task's name to the id of its run that this one descends from */
    TextList then;           /* the Tasks that its chain has still to start */
    json_t *stop;            /* why it is to stop */
    char *stopped_by;
    WorkState *work; /* NULL until the agent has answered */
    char *next;      /* the id of the chain's next run */
    json_t *next_error;
    int64_t settled_ms; /* when it had ended and passed its chain on */
} DispatchState;

extern const RowTable step_progress_rows, task_file_rows, work_state_rows, dispatch_state_rows;

/* `rows` is work_state_rows or dispatch_state_rows, and `state` the head of that struct. */

/* Fills a zeroed state. After a failure there is nothing to clear. */
MUST_USE Error *task_state_decode(const RowTable *rows, const json_t *json, const json_t *definition,
                                  TaskRunHead *state);
/* Without the Task's definition. The caller owns it. */
json_t *task_state_encode(const RowTable *rows, const TaskRunHead *state);
/* Frees and zeroes its members. */
void task_state_clear(const RowTable *rows, TaskRunHead *state);

/* How far a step has come. `work` may be NULL. Borrowed. */
const StepProgress *work_step_progress(const WorkState *work, size_t index);
/* Moves on to the next step. */
void work_next_step(WorkState *work);

/* NULL while it is unfinished. */
const char *task_outcome_name(TaskOutcome outcome);
TaskOutcome dispatch_outcome(const DispatchState *state);
/* Whether a person must answer a question before it can go on. */
bool dispatch_is_waiting(const DispatchState *state);
/* The Task run as the API shows it. The caller owns it. */
json_t *dispatch_object(const DispatchState *state);
