/* What agents say of themselves, in GET /agents and GET /status. */
#pragma once

#include "lib/spec/rows.h"

/* It borrows from `json`. For an agent that did not answer, the front door gives only `name` and an error. */
typedef struct {
    const char *name, *model;
    const char *spec_hash; /* NULL unless the agent itself answered */
    bool healthy, has_new_journal;
    const char *error, *error_code;
    int64_t active_runs, waiting_runs;
    const json_t *missing_tools;
    const json_t *rules; /* each rule, to whether it matches a tool */
    const json_t *notes; /* sentences about other guards that match none */
    struct {
        const char *model, *by, *instead_of; /* NULL if none was chosen in the dashboard */
        bool in_force;
    } chosen;
    struct {
        int64_t cap_bytes, used_bytes, refusals; /* 0 without a cap */
        bool is_short;
    } memory;
    json_t *json;
} AgentStatus;
typedef LIST_OF(AgentStatus) Statuses;

AgentStatus status_read(json_t *json);
/* The message of an `error` member, which is a string or an object; NULL if `json` has none. */
const char *status_error_of(const json_t *json);

/* In place of any that the agent has. Ignores one that names no agent. */
void statuses_set(Statuses *statuses, json_t *json);
/* Replaces them all with those in a reply to GET /agents. */
void statuses_read(Statuses *statuses, const json_t *reply);
/* Borrowed. An agent that the front door does not know has an empty one, without a `name`. */
const AgentStatus *statuses_get(const Statuses *statuses, const char *agent);
void statuses_clear(Statuses *statuses);
#define AUTO_STATUSES __attribute__((cleanup(statuses_clear))) Statuses
