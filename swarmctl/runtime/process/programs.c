/* The command lines of an agent's daemon and tool hosts. */
#include "swarmctl/home/programs.h"
#include "lib/base/file.h"
#include "lib/net/url.h"
#include "swarmctl/runtime/process/process.h"
#include "swarmctl/sandbox/sandbox.h"

static Error *configure(const Component *host, const char *dir, ProcessMode mode, json_t **config) {
    if (host->image && !text_is(host->image, "host"))
        return error_remedy(
            error_new(ERR_FAILED, "one of its MCP servers runs from the image %s", host->image),
            "use --runtime docker, or give the server a command of this machine");
    AUTO(char) tools_dir = path_join(dir, TOOLS_DIR);
    return sandbox_process_config(host->tools, tools_dir, mode, config);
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
    workload->command = daemon;
    EACH_OF(workload->tool_hosts, host)
        host->tools->is_fenced &= !plan->no_sandbox;
    /* Without a fence, the tools' servers are on this machine's loopback already. */
    if (workload->tool_hosts.count && workload->tool_hosts.items->tools->is_fenced)
        EACH_OF(workload->ports, port)
            *LIST_ADD(workload->port_addresses) = xformat("127.0.0.1:%d", *port);
    Error *err = NULL;
    EACH_OF(workload->tool_hosts, host) {
        /* Relative to the agent's folder, whose own path may be too long for a socket's. */
        host->socket = xformat("%s.sock", host->id);
        err = err ?: configure(host, dir, (ProcessMode){plan->is_dry_run, plan->no_sandbox}, &host->config);
    }
    return err;
}

json_t *process_programs(const Workload *workload) {
    json_t *programs = json_pack("[O]", workload->command);
    EACH_OF(workload->tool_hosts, host) {
        AUTO(char) config = json_compact(host->config);
        json_array_append_new(programs,
                              json_pack("[s, s, s, s]", "tool-host", "--listen", host->socket, config));
    }
    return programs;
}

static void check_tools(const Plan *plan, json_t *checks) {
    const char *confinement = plan->no_sandbox ? "not confined" : "confined by bubblewrap";
    EACH_OF(plan->workloads, workload) {
        if (!workload->tool_hosts.count)
            continue;
        AUTO(Error) fault = NULL;
        EACH_OF(workload->tool_hosts, host) {
            AUTO(json_t) trial = NULL;
            fault = fault ?: configure(host, "/", (ProcessMode){true, plan->no_sandbox}, &trial);
        }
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
