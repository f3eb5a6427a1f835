/* The front door's half of Task runs: it follows each at its agent, and starts the next of a chain. */
#pragma once

#include "agentd/front/tasks/catalog.h"
#include "agentd/tasks/task_run.h"

typedef struct Dispatcher {
    TaskRunSet runs; /* of Dispatch */
    FrontDoor *front;
    Catalog catalog;
    bool is_halted;
} Dispatcher;

typedef struct {
    LiveTaskRun live;
    DispatchState state;
    DispatchState next; /* of its chain's next run, once that is admitted */
    Op *waiting;        /* for its agent; a stop cancels it */
} Dispatch;

/* Sets `front->tasks`, and reads the created Tasks. */
Op *dispatcher_open_start(FrontDoor *front, Then then);
/* Resumes the Task runs that the last daemon left, after the work of an agent in this process. */
Op *dispatcher_resume_start(FrontDoor *front, Then then);
/* Stops following them, for the next daemon to resume. These two accept NULL. */
void dispatcher_halt(Dispatcher *dispatcher);
/* Once the loop has run after the halt. */
void dispatcher_free(Dispatcher *dispatcher);

/* Saves a run that has been admitted and has its materials, and sets it going. */
void dispatch_begin(Dispatch *dispatch);
/* Stops the run and the rest of its chain. `who` is a caller's name. */
void dispatch_stop(FrontDoor *front, const char *id, const char *who);
/* As task_run_read_start(). */
Op *dispatch_read_start(FrontDoor *front, const char *id, int64_t after, DispatchState *state, Then then);
void dispatch_state_clear(DispatchState *state);

/* Removes the runs that settled before then, with their folders. Gives their number. */
Op *dispatch_prune_start(FrontDoor *front, int64_t before_ms, Then then);
