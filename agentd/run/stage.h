/* Stages: work that a setting adds at a point in a run, such as a hook or a plan. Each runs once for an
 * occasion, and its outcome is a record, so a resumed run takes it from there. */
#pragma once

#include "agentd/run/run.h"

typedef StagePoint Point;

typedef struct {
    Run *run;
    Point point;
    const char *key; /* tells it from the run's other occasions at this point; a call's is its id */
    /* Around a call: {tool, alias?, stand_in?, arguments}, with the names of roster.h, and then
     * {text, failed} too. On a question: the question. Before the end: {status}. */
    const json_t *facts;
    bool was_interrupted; /* a stage with effects was begun by a daemon that has gone */
} Occasion;

typedef struct {
    const char *name;
    Point point;
    const char *setting; /* an agent without this key in its settings never meets the stage */
    bool has_effects;    /* it starts once that is on disk, and must not act again if `was_interrupted` */
    bool (*applies)(const Occasion *at); /* optional */
    /* `at` lasts until it is done. An error stops the run. Gives the outcome, all of it optional:
     *   summary, failed   for those who watch
     *   silent            gives no event
     *   note              text added to the user's message, or after a call to its result
     *   system            text added to the run's system prompt
     *   refusal           why the call must not run
     *   arguments, asks   the call's new arguments, which are checked again; a person must approve it
     *   error             {code, message}: the run fails */
    Op *(*start)(const Occasion *at, Then then);
    bool is_policy; /* its setting is the one in force now, not the one that the run began with */
} Stage;

/* False when no stage of the agent's could run at this point. It is cheap. */
bool stages_exist(const Run *run, Point point);
bool stages_apply(const Occasion *at);
bool stages_are_at_work(const Run *run, Point point, const char *key);
/* Whether each stage that applies has its outcome. If not, the next is started, and the run told of its end.
 */
bool stages_pass(const Occasion *at);
/* The outcomes so far by stage name, in order; `true` for one that is only begun. Borrowed, or NULL. */
const json_t *stages_outcomes(const Run *run, Point point, const char *key);
/* Cancels all but those before the end, which clean up. */
void stages_stop(Run *run);
