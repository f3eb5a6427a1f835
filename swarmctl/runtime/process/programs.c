/* The command lines of an agent's daemon and sidecars. */
#include "swarmctl/home/programs.h"
#include "lib/base/file.h"
#include "lib/net/url.h"
#include "swarmctl/runtime/process/process.h"
#include "swarmctl/sandbox/sandbox.h"

static Error *add_sidecars(json_t *agent, const char *dir, const json_t *plan, json_t *programs) {
    json_t *sockets = json_object();
    json_object_set_new(agent, "sidecar_sockets", sockets);
    EACH_MEMBER(jget(jget(agent, "shape"), "sidecars"), id, sidecar) {
        if (jstr(sidecar, "image") && !jstr_is(sidecar, "image", "host"))
            return error_remedy(error_new(ERR_FAILED, "one of its MCP servers runs from the image %s",
                                          jstr(sidecar, "image")),
                                "use --runtime docker, or give the server a command of this machine");
        AUTO(json_t) args = NULL;
        Error *err = sandbox_process_args(jget(sidecar, "tools"), dir, plan, &args);
        if (err)
            return err;
        /* Relative to the agent's folder, whose own path may be too long for a socket's. */
        json_object_set_new(sockets, id, json_textf("sidecar-%s.sock", id));
        json_t *program = json_pack("[s, s, O]", "tool-host", "--listen", jget(sockets, id));
        json_array_extend(program, args);
        json_array_append_new(programs, program);
    }
    return NULL;
}

Error *process_add_programs(const json_t *plan, const char *dir, json_t *agent) {
    json_t *shape = jget(agent, "shape");
    AUTO(char) tools_dir = path_join(dir, TOOLS_DIR);
    json_t *daemon =
        json_pack("[s, s, s, s, s, o]", "--spec", SPEC_FILE, "--state", STATE_DIR, "--listen",
                  json_textf("%s:%d", jstr_or(shape, "host", "127.0.0.1"), url_port(jstr(agent, "url"))));
    json_object_set_new(shape, "programs", json_pack("[o]", daemon));
    if (jget(shape, "record")) {
        json_array_append_new(daemon, json_string("--record"));
        json_array_append(daemon, jget(shape, "record"));
    }
    if (jget(shape, "tools")) {
        AUTO(json_t) args = NULL;
        Error *err = sandbox_process_args(jget(shape, "tools"), tools_dir, plan, &args);
        if (err)
            return err;
        json_array_append_new(daemon, json_string("--"));
        json_array_extend(daemon, args);
    }
    return add_sidecars(agent, tools_dir, plan, jget(shape, "programs"));
}

static Error *try_programs(const json_t *plan, const json_t *agent) {
    AUTO(json_t) dry_plan = json_pack("{s:b, s:b}", "dry_run", true, "no_sandbox", jbool(plan, "no_sandbox"));
    AUTO(json_t) trial = json_deep_copy(agent);
    json_object_set_new(trial, "url", runtime_url(NULL, 0));
    return process_add_programs(dry_plan, "/", trial);
}

Op *process_check_start(const json_t *plan, Then then) {
    AUTO(char) agentd = NULL;
    AUTO(Error) err = programs_find_agentd(&agentd);
    json_t *checks = json_pack("[o]", runtime_check("agentd", err, agentd));
    const char *confinement = jbool(plan, "no_sandbox") ? "not confined" : "confined by bubblewrap";
    EACH_MEMBER(jget(plan, "agents"), name, agent) {
        if (!jget(jget(agent, "shape"), "tools") && !jget(jget(agent, "shape"), "sidecars"))
            continue;
        AUTO(Error) fault = try_programs(plan, agent);
        AUTO(char) check = xformat("tools of %s", name);
        json_array_append_new(checks, runtime_check(check, fault, confinement));
    }
    return op_return(NULL, checks, then);
}
