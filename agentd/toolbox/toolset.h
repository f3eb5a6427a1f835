/* What a kind of toolset implements: TABLE_ROW(toolset_types, my_toolset). */
#pragma once

#include "agentd/toolbox/tool.h"

typedef struct Run Run;
typedef struct ToolsetType ToolsetType;

/* One entry of an agent's `toolsets`. A type's own struct starts with it. */
typedef struct Toolset {
    const ToolsetType *type;
    json_t *config;
    /* [{name, description, parameters, effect, asks?}], set with toolset_offer(). `effect` is
     *   "reads"      runs beside other calls, and again after a crash
     *   "writes"     keeps its order, and starts once the journal is synced. It is never run twice, unless it
     *                is `repeatable`
     *   "delegates"  starts once the journal is synced, and re-attaches after a crash. With `ordered`, it
     *                keeps its order too
     * By default a tool needs approval if it writes; `asks` overrides that. A `name` is the toolset's own,
     * of any form: the toolbox prefixes, filters and renames. One that "names", "reads" or "writes" files
     * says so in `files`, and is `blind` if it shows none of it. */
    json_t *tools;
    char *instruction; /* the stock text for the system prompt, or NULL */
    Error *failure;    /* why it has no tools at present */
    char *left_out;    /* which of its tools it cannot offer, and why; or NULL. Set before toolset_offer() */
    bool starting;
    unsigned references;
} Toolset;

/* Borrowed until the call is done. */
typedef struct {
    Run *run;
    const char *trace_id, *thread_id;
    const char *id;      /* unique in the swarm, and the same when the call is run again after a crash */
    const char *workdir; /* the Task's folder, if the run is a Task's step; NULL for the workspace */
    const json_t *spec;
    Toolset *toolset;
    const json_t *tool;       /* its entry in `tools` */
    const json_t *arguments;  /* valid by the tool's schema */
    const json_t *path_rules; /* for permissions_judge_path(), if the tool states `files`; may be NULL */
} ToolCall;

struct ToolsetType {
    const char *name;
    size_t size; /* of the struct that starts with the Toolset; 0 for a bare one */
    /* Calls toolset_offer() or toolset_fail(), now or later, and again whenever that changes. A toolset
     * outlives a new spec that leaves its config as it was. */
    void (*open)(Toolset *toolset);
    /* Gives the text for the model, as a JSON string, or any other value to be shown as JSON. An error
     * becomes a failed result, not a failed run. */
    Op *(*call_start)(const ToolCall *call, Then then);
    /* Optional: stops what it runs. The toolset is freed when this is done. */
    Op *(*close_start)(Toolset *toolset, Then then);
};
DECLARE_TABLE(ToolsetType, toolset_types);

/* Whether the call is to the tool that its toolset knows by this name. */
bool tool_call_is(const ToolCall *call, const char *name);

/* Takes `tools`. */
void toolset_offer(Toolset *toolset, json_t *tools);
/* Takes `why`. The agent goes on without these tools, and its status and runs say so. */
void toolset_fail(Toolset *toolset, Error *why);

/* For a toolset whose tools are fixed: offers those under `key` in `definitions`, which is JSON text of the
 * form {key: {instruction?, tools}}. There, `arguments` (properties) and `required` stand for `parameters`.
 */
void toolset_offer_defined(Toolset *toolset, const char *definitions, const char *key);

/* The schema for the {args?, required?} of a tool that the agentfile declares. The caller owns it. */
json_t *tool_parameters_of(const json_t *declared);

/* The name that Docker Agent gives to an OpenAPI operation: delete_repo for delete-repo. The caller frees it.
 */
MUST_USE char *tool_plain_name(const char *name);
/* Whether a list of names, such as a toolset's `tools`, has this one in either spelling. */
bool tool_is_listed(const json_t *list, const char *name);

/* For a call to a program or server that the agentfile names. */
uint64_t tool_timeout_ms(const ToolCall *call);

/* The Task's folder, if the run is a Task's step; NULL for the workspace. Borrowed. */
const char *workdir_of(const ToolCall *call);
/* Where a program starts, given the `cwd` (or NULL) that the call asks for. The caller frees it; NULL is the
 * workspace. */
MUST_USE char *workdir_resolve(const ToolCall *call, const char *cwd);

/* For a tool that is one step and then a report: `report` turns the step's result into the tool's text, or
 * fails. Start the step with the Then that this gives, and return its `parent`. */
typedef Error *ToolReport(const ToolCall *call, const json_t *result, Buf *text);
Then tool_report_then(const ToolCall *call, ToolReport *report, Then then);
