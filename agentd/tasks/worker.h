/* What the front door asks of the agent that does a Task. It calls these itself if that agent is in its
 * process, and otherwise through the routes /task-work and /task-files. */
#pragma once

#include "agentd/run/agent.h"
#include "lib/spec/rows.h"

typedef enum {
    WORK_CHECK,   /* fails unless the agent can do Tasks */
    WORK_PREPARE, /* makes the run's folder */
    WORK_LIST,    /* gives its materials, as folder_list_start() does */
    /* Begins the work unless that was done before, and stops it if asked to. Gives the encoded WorkState once
     * its version is above `after`, or the work has ended. */
    WORK_FOLLOW,
    WORK_LOG,     /* gives {text}: its log */
    WORK_DISCARD, /* removes its folder, state and log */
    WORK_ACTIONS
} WorkAction;
extern const char *const work_action_names[WORK_ACTIONS];

typedef struct {
    char *id; /* of the Task run; WORK_CHECK needs none */
    /* For WORK_FOLLOW. */
    json_t *task; /* the definition, until the agent has answered once */
    char *caller;
    bool yolo;
    int64_t after;
    json_t *stop; /* an error */

    json_t *hashed; /* for WORK_LIST */
    int64_t from;   /* for WORK_LOG: the first byte */
} WorkRequest;
extern const RowTable work_request_rows;

Op *worker_serve_start(Agent *agent, WorkAction action, const WorkRequest *request, Then then);
/* Whether the agent can take a Task run with this id, which may be NULL. */
MUST_USE Error *worker_check(const Agent *agent, const char *id);
/* Writes one output of a completed run to `fd`, which is taken; with no `path`, a ZIP of all. */
Op *worker_outputs_start(Agent *agent, const char *id, const char *path, int fd, Then then);
