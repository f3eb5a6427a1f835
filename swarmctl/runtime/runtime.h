/* Where agents run: TABLE_ROW(runtimes, my_runtime).
 *
 * A plan is
 *   {swarm, owner, file, folder, entry,   `owner` identifies the agentfile and working folder
 *    port, port_is_chosen, no_sandbox,    port 0 is any; one not chosen moves to the next free one
 *    dry_run,                             if true, making the plan and prepare_start create nothing
 *    host?, registry?,                    from --host, unless that is loopback, and --registry
 *    loopback_ports: [port],              on the host's loopback, named by some agent's settings
 *    tools_reach: {path: true},           the folders of this machine that some agent's tools can read
 *    agents: {name: {shape, shape_hash, spec, url}}}
 * An agent's shape is what cannot change without replacing it:
 *   {entry, host?, placement?, loopback_ports, resources?, image?, packages?, record?: a file on the host,
 *    tools?: see sandbox/sandbox.h; absent if it needs no tool host,
 *    sidecars?: {id: {image?, uses_entrypoint?, tools}}}    a toolset names its own in `sidecar.id`
 *
 * JSON arguments are borrowed until the Op is done. Progress goes to output_progress(). */
#pragma once

#include "lib/base/base.h"

typedef struct {
    const char *swarm, *agent;
    int64_t tail;     /* lines; negative for all */
    int64_t since_ms; /* Unix time; 0 for all */
    bool follow;      /* across restarts, until cancelled or the agent is removed */
    void (*on_line)(const char *line, size_t length, void *user); /* gets the Then's `user` */
} LogRequest;

typedef struct {
    const char *name;
    /* Gives {name: {owner, file, folder, running}} for each swarm that has agents or stored state here. */
    Op *(*swarms_start)(Then then);
    /* What exists, from the runtime's own records: {owner?, file?, url?, network, agents: {name: {state, pid,
     * container, shape_hash, started_ms, restarts, exit_status?, memory_bytes?}}}. `state` is "running",
     * "restarting" or "exited". `memory_bytes` only with `measure`. */
    Op *(*inspect_start)(const char *swarm, bool measure, Then then);
    /* Optional: ERR_CONFLICT if `port` is taken where the plan's entry agent will run. Without it, that is
     * this machine. It runs the loop. */
    Error *(*check_port)(const json_t *plan, int port);
    /* Makes what agents share (network, images, relay), if it is not there. Sets each agent's `url`, as its
     * peers reach it, and may set `loopback` (see docs/spec.md) and `sidecar_sockets` ({id: path}) beside it.
     * It may add to a shape, such as the image's id; `shape_hash` and `spec` are made afterwards. */
    Op *(*prepare_start)(json_t *plan, Then then);
    /* Optional: does in one go what all the agents that are keys of `agents` need before start_start(). */
    Op *(*stage_start)(const json_t *plan, const json_t *agents, Then then);
    /* Creates and starts one agent and its sidecars, without waiting for it to be ready. For the entry agent,
     * gives {url}: the front door, as the host reaches it. */
    Op *(*start_start)(const json_t *plan, const char *agent, Then then);
    /* Stops one agent and removes it and its spec. Its journal and workspace stay. */
    Op *(*remove_start)(const char *swarm, const char *agent, Then then);
    Op *(*restart_start)(const char *swarm, const char *agent, Then then);
    /* Removes all that is left of the swarm, agents included, with or without stored state. */
    Op *(*down_start)(const char *swarm, bool volumes, Then then);
    Op *(*logs_start)(const LogRequest *request, Then then);
    /* For `doctor`: gives [{check, ok, detail, remedy?}]. `plan` may be NULL. */
    Op *(*check_start)(const json_t *plan, Then then);
    const struct Storage *storage; /* see storage.h */
} Runtime;
DECLARE_TABLE(Runtime, runtimes);

/* ERR_INVALID, with the names there are, for an unknown one. */
MUST_USE Error *runtime_find(const char *name, const Runtime **out);
/* Listens on `*port` of `host` (NULL: 127.0.0.1) and sets it to the port taken: any for 0, and with
 * `may_move` the next free one. ERR_CONFLICT, with a remedy, if it is taken. The caller closes `*fd`. */
MUST_USE Error *runtime_listen(const char *host, int *port, bool may_move, int *fd);
/* Whether something accepts connections there. A NULL `host` is loopback, of either family. */
bool runtime_port_answers(const char *host, int port);
/* ERR_CONFLICT, with a remedy. */
MUST_USE Error *runtime_port_taken(int port);
/* Of an agent that listens there, as this machine reaches it. Beyond loopback it is https. The caller owns
 * it. */
json_t *runtime_url(const char *host, int port);
/* A row of check_start's result, which says `detail` unless there is an `err`. The caller owns it. */
json_t *runtime_check(const char *check, const Error *err, const char *detail);
