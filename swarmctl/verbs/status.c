#include "swarmctl/client/client.h"
#include "swarmctl/swarm/health.h"
#include "swarmctl/swarm/pool.h"
#include "swarmctl/swarm/remote.h"
#include "swarmctl/terminal/output.h"

/* Little room by either measure: a tenth of a large disk is still plenty. */
static bool disk_is_filling(const json_t *status) {
    int64_t free_bytes = jint(status, "disk_free_bytes"), bytes = jint(status, "disk_bytes");
    return bytes && free_bytes < MIN(bytes / 10, 10240 * (int64_t)MIB);
}

static void copy_keys(json_t *row, const json_t *from, const char *const *keys) {
    for (; *keys; keys++)
        json_object_set(row, *keys, jget(from, *keys) ?: json_null());
}

static json_t *agent_row(const char *name, const json_t *pooled, const json_t *live, const json_t *status,
                         const json_t *door_fault) {
    bool running = jstr_is(live, "state", "running");
    json_t *row = json_pack("{s:s, s:s, s:b, s:O?, s:b, s:b}", "name", name, "state",
                            jstr_or(live, "state", "missing"), "healthy", running && jbool(status, "healthy"),
                            "model", jget(status, "model") ?: jget(pooled, "model"), "retiring",
                            jbool(pooled, "retiring"), "disk_filling", disk_is_filling(status));
    copy_keys(row, live,
              (const char *[]){"pid", "container", "node", "restarts", "exit_status", "memory_bytes", NULL});
    copy_keys(row, status,
              (const char *[]){"active_runs", "waiting_runs", "journal_bytes", "disk_free_bytes",
                               "disk_bytes", "scripted", "missing_tools", NULL});
    json_object_set_new(row, "uptime_ms",
                        running ? json_integer(MAX(clock_unix_ms() - jint(live, "started_ms"), 0))
                                : json_null());
    const char *why = jstr(status, "error") ?: jstr(jget(status, "error") ?: door_fault, "message");
    json_object_set_new(row, "error", json_text(running ? why : NULL));
    jset(row, "remedy", json_share(jget(jget(status, "error"), "remedy")));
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
    return jbool(agent, "healthy") ? "healthy" : jget(agent, "active_runs") ? "unhealthy" : "no answer";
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
        EACH_ITEM(jget(agent, "missing_tools"), missing)
            output(stdout, YELLOW, "%s goes without its toolset %s: %s\n", name,
                   jstr_or(missing, "toolset", "?"),
                   jstr(missing, "error") ?: jstr_or(jget(missing, "error"), "message", "it failed"));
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
    AUTO(char) changes = pool_describe_changes(jget(report, "changes"));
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
    copy_keys(report, client.pool, (const char *[]){"swarm", "url", "entry", NULL});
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
    AUTO(json_t) pool = NULL;
    AUTO(json_t) live = NULL;
    AUTO(json_t) statuses = NULL;
    AUTO(json_t) fault = NULL;
    const Runtime *runtime = NULL;
    Error *err = swarm_find(args, &pool) ?: runtime_find(jstr(pool, "runtime"), &runtime)
                     ?: health_survey(runtime, pool, true, &live, &statuses, &fault);
    if (err)
        return err;
    json_t *agents = json_array();
    EACH_MEMBER(jget(pool, "agents"), name, pooled)
        json_array_append_new(agents,
                              agent_row(name, pooled, jget(jget(live, "agents"), name), jget(statuses, name),
                                        jstr_is(pool, "entry", name) ? fault : NULL));
    AUTO(json_t) report = json_object();
    copy_keys(report, pool,
              (const char *[]){"swarm", "runtime", "url", "entry", "file", "folder", "changes", NULL});
    copy_keys(report, live, (const char *[]){"network", NULL});
    json_object_set_new(report, "agents", agents);
    json_object_set_new(report, "warnings", health_guard_warnings(statuses));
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
