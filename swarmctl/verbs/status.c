#include "swarmctl/client/client.h"
#include "swarmctl/swarm/changes.h"
#include "swarmctl/swarm/health.h"
#include "swarmctl/swarm/pool.h"
#include "swarmctl/swarm/remote.h"
#include "swarmctl/terminal/output.h"

/* Less than a tenth is free, and also less than 10 GiB, since a tenth of a large disk is still plenty. */
static bool disk_is_filling(const json_t *status) {
    int64_t free_bytes = jint(status, "disk_free_bytes"), bytes = jint(status, "disk_bytes");
    return bytes && free_bytes < MIN(bytes / 10, 10240 * (int64_t)MIB);
}

static void copy_keys(json_t *row, const json_t *from, const char *const *keys) {
    for (; *keys; keys++)
        json_object_set(row, *keys, jget(from, *keys) ?: json_null());
}

static json_t *number_or_null(int64_t number) {
    return number == NOT_KNOWN ? json_null() : json_integer(number);
}

static void add_live(json_t *row, const LiveAgent *live) {
    static const LiveAgent missing = {
        .pid = NOT_KNOWN, .restarts = NOT_KNOWN, .exit_status = NOT_KNOWN, .memory_bytes = NOT_KNOWN};
    live = live ?: &missing;
    json_object_update_new(row, json_pack("{s:o, s:s?, s:s?, s:o, s:o, s:o}", "pid",
                                          number_or_null(live->pid), "container", live->container, "node",
                                          live->node, "restarts", number_or_null(live->restarts),
                                          "exit_status", number_or_null(live->exit_status), "memory_bytes",
                                          number_or_null(live->memory_bytes)));
}

static json_t *agent_row(const Pool *pool, const PoolAgent *agent, const Survey *survey) {
    const LiveAgent *live = live_agent(&survey->live, agent->name);
    const AgentStatus *status = statuses_get(&survey->statuses, agent->name);
    bool running = live && live->state == AGENT_RUNNING;
    bool lacks_tools = running && live->tools_exit_status != NOT_KNOWN;
    json_t *row =
        json_pack("{s:s, s:s, s:b, s:s?, s:b, s:b}", "name", agent->name, "state",
                  live ? agent_state_names[live->state] : "missing", "healthy",
                  running && status->healthy && !lacks_tools, "model", status->model ?: agent->model,
                  "retiring", agent->retiring, "disk_filling", disk_is_filling(status->json));
    add_live(row, live);
    copy_keys(row, status->json,
              (const char *[]){"active_runs", "waiting_runs", "journal_bytes", "disk_free_bytes",
                               "disk_bytes", "scripted", "missing_tools", "waiting_for", "memory", NULL});
    AUTO(char) memory_warning = health_memory_warning(agent->name, live, status);
    json_object_set_new(row, "out_of_memory", json_text(memory_warning));
    json_object_set_new(row, "uptime_ms",
                        running ? json_integer(MAX(clock_unix_ms() - live->started_ms, 0)) : json_null());
    const char *why = status->error;
    if (!why && survey->fault && text_is(pool->entry, agent->name))
        why = survey->fault->message;
    if (!why && lacks_tools)
        why = "one of its tool hosts is down; swarmctl up starts it again";
    json_object_set_new(row, "error", json_text(running ? why : NULL));
    jset(row, "remedy", json_share(jget(jget(status->json, "error"), "remedy")));
    return row;
}

static json_t *size_cell(const json_t *agent, const char *key) {
    return jget(agent, key) ? json_string(size_text((uint64_t)jint(agent, key)).text) : json_null();
}

static json_t *runs_cell(const json_t *agent) {
    long long active = jint(agent, "active_runs"), waiting = jint(agent, "waiting_runs");
    if (!jget(agent, "active_runs"))
        return json_null();
    return waiting ? json_textf("%lld (%lld waiting)", active, waiting) : json_textf("%lld", active);
}

static const char *health_text(const json_t *agent) {
    if (jbool(agent, "healthy"))
        return "healthy";
    return jget(agent, "active_runs") ? "unhealthy" : "no answer";
}

static json_t *table_row(const json_t *agent) {
    json_t *state =
        jstr_is(agent, "state", "exited") && jint(agent, "exit_status")
            ? json_textf("exited (%lld)", (long long)jint(agent, "exit_status"))
            : json_textf("%s%s", jstr(agent, "state"), jbool(agent, "retiring") ? " (retiring)" : "");
    return json_pack("[O, o, s, O?, o, o, o, s?, o]", jget(agent, "name"), state, health_text(agent),
                     jget(agent, "model"), runs_cell(agent), size_cell(agent, "memory_bytes"),
                     size_cell(agent, "journal_bytes"),
                     jget(agent, "uptime_ms") ? duration_text((uint64_t)jint(agent, "uptime_ms")).text : NULL,
                     json_textf("%lld", (long long)jint(agent, "restarts")));
}

static void print_notes(const json_t *agents) {
    const json_t *fullest = NULL;
    bool any_down = false;
    EACH_ITEM(agents, agent) {
        const char *name = jstr(agent, "name");
        if (jstr(agent, "error"))
            output(stdout, RED, "%s: %s\n", name, jstr(agent, "error"));
        if (jstr(agent, "remedy"))
            output(stdout, PLAIN, "  try: %s\n", jstr(agent, "remedy"));
        if (jstr(agent, "out_of_memory"))
            output(stdout, YELLOW, "%s\n", jstr(agent, "out_of_memory"));
        EACH_ITEM(jget(agent, "missing_tools"), missing)
            output(stdout, YELLOW, "%s goes without its toolset %s: %s\n", name,
                   jstr_or(missing, "toolset", "?"), status_error_of(missing) ?: "it failed");
        EACH_ITEM(jget(agent, "waiting_for"), wait)
            output(stdout, YELLOW, "%s has %lld %s waiting for %s\n", name, (long long)jint(wait, "runs"),
                   jint(wait, "runs") == 1 ? "run" : "runs", jstr_or(wait, "message", "?"));
        if (jbool(agent, "disk_filling") &&
            (!fullest || jint(agent, "disk_free_bytes") < jint(fullest, "disk_free_bytes")))
            fullest = agent;
        any_down = any_down || !jstr_is(agent, "state", "running");
    }
    if (fullest)
        output(stdout, YELLOW,
               "The disk under the journal of %s is filling: %s of %s is free. swarmctl prune removes old "
               "runs.\n",
               jstr(fullest, "name"), size_text((uint64_t)jint(fullest, "disk_free_bytes")).text,
               size_text((uint64_t)jint(fullest, "disk_bytes")).text);
    if (any_down)
        output(stdout, YELLOW, "swarmctl logs says why an agent is down, and swarmctl up starts it again.\n");
}

static void print(const json_t *report) {
    output(stdout, PLAIN, "%s (%s runtime) at %s\n\n", jstr(report, "swarm"), jstr(report, "runtime"),
           jstr_or(report, "url", "no address"));
    AUTO(json_t) rows = json_pack("[[s, s, s, s, s, s, s, s, s]]", "AGENT", "STATE", "HEALTH", "MODEL",
                                  "RUNS", "MEMORY", "JOURNAL", "UPTIME", "RESTARTS");
    EACH_ITEM(jget(report, "agents"), agent)
        json_array_append_new(rows, table_row(agent));
    output_table(rows);
    AUTO(char) changes = changes_describe(jget(report, "changes"));
    if (*changes)
        output(stdout, PLAIN, "Changed on top of the file: %s.\n", changes);
    print_notes(jget(report, "agents"));
    EACH_ITEM(jget(report, "warnings"), warning)
        output(stdout, YELLOW, "%s\n", json_string_value(warning));
}

/* A user has only what the front door tells of their agents. */
static Error *run_remote(const json_t *args) {
    AUTO_CLIENT client = {0};
    AUTO(json_t) report = NULL;
    Error *err = client_find(&client, args) ?: client_call(&client, NULL, NULL, &report, "/agents");
    if (err)
        return err;
    json_object_update_new(report, json_pack("{s:s, s:o, s:s}", "swarm", client.pool->swarm, "url",
                                             json_text(client.pool->url), "entry", client.pool->entry));
    AUTO(json_t) rows = json_pack("[[s, s, s, s]]", "AGENT", "HEALTH", "MODEL", "RUNS");
    EACH_ITEM(jget(report, "agents"), agent)
        json_array_append_new(rows, json_pack("[s?, s, s?, o]", jstr(agent, "name"), health_text(agent),
                                              jstr(agent, "model"), runs_cell(agent)));
    if (jbool(args, "json"))
        output_json(report);
    else
        output_table(rows);
    return NULL;
}

static Error *run(const json_t *args) {
    if (remote_is_given())
        return run_remote(args);
    AUTO(Pool) pool = NULL;
    AUTO_SURVEY survey = {0};
    const Runtime *runtime = NULL;
    Error *err = swarm_find(args, &pool) ?: runtime_find(pool->runtime, &runtime)
                     ?: health_survey(runtime, pool, true, &survey);
    if (err)
        return err;
    json_t *agents = json_array();
    EACH_OF(pool->agents, agent)
        json_array_append_new(agents, agent_row(pool, agent, &survey));
    AUTO(json_t) report =
        json_pack("{s:s, s:s, s:s?, s:s, s:s, s:s, s:O?, s:s?, s:o, s:o}", "swarm", pool->swarm, "runtime",
                  pool->runtime, "url", pool->url, "entry", pool->entry, "file", pool->file, "folder",
                  pool->folder, "changes", pool->changes, "network", survey.live.network, "agents", agents,
                  "warnings", health_guard_warnings(&survey.statuses));
    if (jbool(args, "json"))
        output_json(report);
    else
        print(report);
    return NULL;
}

static const Verb status_verb = {
    .name = "status",
    .help = "Show each agent's state, health, model, runs, memory and journal",
    .group = GROUP_SWARM,
    .run = run,
};
TABLE_ROW(verbs, status_verb);
