/* The command lines of an agent's daemon and sidecars. */
#include "swarmctl/home/programs.h"
#include "lib/base/file.h"
#include "lib/net/url.h"
#include "swarmctl/runtime/process/process.h"
#include "swarmctl/sandbox/sandbox.h"

static Error *add_sidecar(json_t *programs, const Component *sidecar, const char *dir, ProcessMode mode) {
    if (sidecar->image && !text_is(sidecar->image, "host"))
        return error_remedy(
            error_new(ERR_FAILED, "one of its MCP servers runs from the image %s", sidecar->image),
            "use --runtime docker, or give the server a command of this machine");
    AUTO(json_t) args = NULL;
    Error *err = sandbox_process_args(sidecar->tools, dir, mode, &args);
    json_t *program = json_pack("[s, s, s?]", "tool-host", "--listen", sidecar->socket);
    json_array_extend(program, args);
    json_array_append_new(programs, program);
    return err;
}

/* Adds the tool host to the daemon's command line, which is the first of `programs`, and then the sidecars.
 */
static Error *add_tools(json_t *programs, const Workload *workload, const char *dir, ProcessMode mode) {
    if (!workload->daemon.tools)
        return NULL;
    AUTO(char) tools_dir = path_join(dir, TOOLS_DIR);
    AUTO(json_t) args = NULL;
    Error *err = sandbox_process_args(workload->daemon.tools, tools_dir, mode, &args);
    json_array_append_new(json_array_get(programs, 0), json_string("--"));
    json_array_extend(json_array_get(programs, 0), args);
    EACH_OF(workload->sidecars, sidecar)
        err = err ?: add_sidecar(programs, sidecar, tools_dir, mode);
    return err;
}

static void add_option(json_t *words, const char *option, const char *value) {
    json_array_append_new(words, json_string(option));
    json_array_append_new(words, json_text(value));
}

Error *process_add_programs(const Plan *plan, const char *dir, Workload *workload) {
    json_t *daemon = json_pack("[s, s, s, s, s, o]", "--spec", SPEC_FILE, "--state", STATE_DIR, "--listen",
                               json_textf("%s:%d", workload->host ?: "127.0.0.1", url_port(workload->url)));
    if (workload->is_entry)
        add_option(daemon, "--front-state", FRONT_DIR_FROM_AGENT);
    if (workload->record)
        add_option(daemon, "--record", workload->record);
    /* Relative to the agent's folder, whose own path may be too long for a socket's. */
    EACH_OF(workload->sidecars, sidecar)
        sidecar->socket = xformat("sidecar-%s.sock", sidecar->id);
    workload->programs = json_pack("[o]", daemon);
    return add_tools(workload->programs, workload, dir, (ProcessMode){plan->is_dry_run, plan->no_sandbox});
}

static void check_tools(const Plan *plan, json_t *checks) {
    const char *confinement = plan->no_sandbox ? "not confined" : "confined by bubblewrap";
    EACH_OF(plan->workloads, workload) {
        if (!workload->daemon.tools)
            continue;
        AUTO(json_t) trial = json_pack("[[]]");
        AUTO(Error) fault = add_tools(trial, workload, "/", (ProcessMode){true, plan->no_sandbox});
        AUTO(char) check = xformat("tools of %s", workload->name);
        json_array_append_new(checks, runtime_check(check, fault, confinement));
    }
}

Op *process_check_start(const Plan *plan, Then then) {
    AUTO(char) agentd = NULL;
    AUTO(Error) err = programs_find_agentd(&agentd);
    json_t *checks = json_pack("[o]", runtime_check("agentd", err, agentd));
    if (plan)
        check_tools(plan, checks);
    return op_return(NULL, checks, then);
}
