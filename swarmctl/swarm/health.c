#include "swarmctl/swarm/health.h"

#include "swarmctl/swarm/swarm.h"
#include "swarmctl/terminal/output.h"

enum {
    ANSWER_MS = 8000,
    FIRST_RETRY_MS = 2,
    MAX_RETRY_MS = 200,
    START_LIMIT_MS = 60000,
    TOOLS_NOTICE_MS = 3000,
    TOOLS_LIMIT_MS = 15 * 60000, /* packages may be installing */
    WATCH_MS = 300,
    WATCH_MS_PER_AGENT = 10, /* as each look asks the runtime about all of them */
    MAX_RESTARTS = 5,
    LAST_LINES = 10,
    IDLE_POLL_MS = 50,
};

static Op *statuses_start(const json_t *pool, Then then) {
    return swarm_try_start(pool, NULL, &(HttpRequest){.url = "/agents", .timeout_ms = ANSWER_MS}, then);
}

static void read_statuses(const json_t *answer, json_t **statuses, json_t **fault) {
    *statuses = json_object();
    EACH_ITEM(jget(answer, "agents"), status)
        json_object_set(*statuses, jstr(status, "name"), status);
    *fault = json_incref(jget(answer, "fault"));
}

static Error *ask_door(const json_t *pool, json_t **statuses, json_t **fault) {
    AUTO(json_t) answer = NULL;
    Error *err = AWAIT(&answer, statuses_start(pool, AWAITED));
    if (!err)
        read_statuses(answer, statuses, fault);
    return err;
}

bool health_answered(const json_t *status) {
    return jstr(status, "spec_hash");
}

Error *health_survey(const Runtime *runtime, json_t *pool, bool measure, json_t **live, json_t **statuses,
                     json_t **fault) {
    /* The runtime first: the token must not go to whatever has the port now that the swarm has lost it. */
    AUTO(json_t) found = NULL;
    Error *err = AWAIT(&found, runtime->inspect_start(jstr(pool, "swarm"), measure, AWAITED));
    if (err)
        return err;
    const json_t *entry = jget(jget(found, "agents"), jstr_or(pool, "entry", ""));
    if (jget(found, "url"))
        json_object_set(pool, "url", jget(found, "url"));
    if (entry && !jstr_is(entry, "state", "exited")) {
        err = ask_door(pool, statuses, fault);
    } else {
        AUTO(json_t) answer = json_pack("{s:{s:s, s:s}}", "fault", "code", "unreachable", "message",
                                        "the entry agent is not running");
        read_statuses(answer, statuses, fault);
    }
    if (!err)
        *live = MOVE(found);
    return err;
}

Error *health_ask_again(const json_t *pool, json_t *statuses) {
    AUTO(json_t) answers = NULL;
    Op *all = op_all(false, AWAITED);
    HttpRequest request = {.url = "/status", .timeout_ms = ANSWER_MS};
    EACH_MEMBER(statuses, name, status)
        if (!health_answered(status) && jstr_is(jget(status, "error"), "code", "timeout"))
            swarm_try_start(pool, name, &request, op_all_slot(all));
    Error *err = AWAIT(&answers, all);
    EACH_ITEM(answers, status)
        json_object_set(statuses, jstr(status, "name"), status);
    return err;
}

Error *health_refresh(const json_t *pool, json_t **statuses) {
    AUTO(json_t) fault = NULL;
    json_decref(MOVE(*statuses));
    Error *err = ask_door(pool, statuses, &fault);
    return err ?: fault ? error_from_json(ERR_UNAVAILABLE, fault) : health_ask_again(pool, *statuses);
}

/* A top-level rule is given to every agent, and needs to fit a tool of only one. */
static void add_rule_warnings(json_t *warnings, const json_t *statuses) {
    AUTO(json_t) holders = json_object();
    AUTO(json_t) fitting = json_object();
    EACH_MEMBER(statuses, name, status) {
        if (!health_answered(status))
            return;
        EACH_MEMBER(jget(jget(status, "guards"), "rules"), rule, fits) {
            if (json_is_true(fits))
                jset(fitting, rule, json_true());
            if (!jget(holders, rule))
                jset(holders, rule, json_array());
            json_array_append_new(jget(holders, rule), json_string(name));
        }
    }
    EACH_MEMBER(holders, rule, agents) {
        AUTO(char) names = text_list(agents);
        if (!jget(fitting, rule))
            json_array_append_new(warnings, json_textf("%s: the %s matches no tool", names, rule));
    }
}

json_t *health_guard_warnings(const json_t *statuses) {
    json_t *warnings = json_array();
    add_rule_warnings(warnings, statuses);
    EACH_MEMBER(statuses, name, status)
        EACH_ITEM(jget(jget(status, "guards"), "notes"), note)
            json_array_append_new(warnings, json_textf("%s: %s", name, json_string_value(note) ?: ""));
    return warnings;
}

void health_warn_of_guards(const json_t *pool) {
    AUTO(json_t) statuses = NULL;
    AUTO(Error) err = health_refresh(pool, &statuses);
    if (err)
        output(stderr, YELLOW, "warning: the rules were not checked against the tools: %s\n", err->message);
    AUTO(json_t) warnings = health_guard_warnings(statuses);
    EACH_ITEM(warnings, warning)
        output(stderr, YELLOW, "warning: %s\n", json_string_value(warning));
}

Error *health_wait_idle(const json_t *pool, const json_t *names, json_t **statuses) {
    uint64_t heard_ms = clock_monotonic_ms();
    for (bool told = false;; told = true) {
        Error *err = health_refresh(pool, statuses);
        bool busy = false, silent = false;
        EACH_MEMBER(err ? NULL : names, name, value) {
            const json_t *status = jget(*statuses, name);
            long long running = jint(status, "active_runs") - jint(status, "waiting_runs");
            busy = busy || running > 0;
            silent = silent || (status && !health_answered(status));
            if (running > 0 && !told)
                output_progress("  %s: finishing %lld run%s first", name, running, running > 1 ? "s" : "");
        }
        /* One that has just crashed will be back with its runs. */
        heard_ms = silent ? heard_ms : clock_monotonic_ms();
        if (!busy && (!silent || clock_monotonic_ms() - heard_ms > ANSWER_MS))
            return err;
        err = AWAIT(NULL, op_sleep(IDLE_POLL_MS, AWAITED));
        if (err)
            return err;
    }
}

typedef struct {
    Op op;
    const json_t *pool;
    const char *agent, *word;
    uint64_t began_ms, retry_ms;
    bool answered;
    Timer timer;
} Probe;

static void ask(void *user);

static void say_ready(const Probe *probe, const json_t *status) {
    output_progress("  %s: %s (%s)", probe->agent, probe->word, jstr_or(status, "model", "no model"));
    EACH_ITEM(jget(status, "missing_tools"), missing)
        output(stderr, YELLOW, "warning: %s goes without its toolset %s: %s\n", probe->agent,
               jstr_or(missing, "toolset", "?"),
               jstr(missing, "error") ?: jstr_or(jget(missing, "error"), "message", "it failed"));
}

static void say_slow(void *user) {
    output_progress("  %s: opening its toolsets", ((Probe *)user)->agent);
}

static void probe_answered(Error *fault, json_t *result, void *user) {
    Probe *probe = user;
    AUTO(Error) err = fault;
    AUTO(json_t) status = result;
    timer_clear(&probe->timer);
    if (op_stopped(&probe->op))
        return;
    if (!err && !probe->answered) {
        probe->answered = true;
        ask(probe);
    } else if (!err) {
        say_ready(probe, status);
        if (!jbool(status, "healthy"))
            output(stderr, YELLOW, "warning: %s is not healthy: %s\n", probe->agent,
                   jstr(status, "error") ?: jstr_or(jget(status, "error"), "message", "see its log"));
        op_finish(&probe->op, NULL, NULL);
    } else if (clock_monotonic_ms() - probe->began_ms > (probe->answered ? TOOLS_LIMIT_MS : START_LIMIT_MS)) {
        err->kind = ERR_TIMEOUT;
        op_finish(&probe->op, error_wrap(MOVE(err), "%s did not become ready", probe->agent), NULL);
    } else {
        probe->retry_ms = MIN(MAX(probe->retry_ms * 3 / 2, FIRST_RETRY_MS), MAX_RETRY_MS);
        timer_set(&probe->timer, probe->retry_ms, ask, probe);
    }
}

/* It must answer soon, and may then take its time over its toolsets. */
static void ask(void *user) {
    Probe *probe = user;
    HttpRequest request = {.url = probe->answered ? "/status?wait=1" : "/status",
                           .timeout_ms = probe->answered ? TOOLS_LIMIT_MS : ANSWER_MS};
    if (probe->answered)
        timer_set(&probe->timer, TOOLS_NOTICE_MS, say_slow, probe);
    swarm_request_start(probe->pool, probe->agent, &request, THEN(probe, probe_answered));
}

static void probe_clear(void *probe) {
    timer_clear(&((Probe *)probe)->timer);
}

static void probe_start(const json_t *pool, const char *agent, const char *word, Then then) {
    static const OpType type = {.size = sizeof(Probe), .clear = probe_clear};
    Probe *probe = op_new(&type, then);
    probe->pool = pool;
    probe->agent = agent;
    probe->word = word;
    probe->began_ms = clock_monotonic_ms();
    ask(probe);
}

/* Probes the agents and, meanwhile, watches for one that will never answer. */
typedef struct {
    Op op;
    const Runtime *runtime;
    const json_t *pool, *wanted;
    json_t *first_seen; /* the agents at the first look, to count restarts from */
    Op *probes;
    Error *death;
    Buf last_lines;
    Timer timer;
} Wait;

static void look(void *user);

static void look_later(Wait *wait) {
    timer_set(&wait->timer, MAX(WATCH_MS, WATCH_MS_PER_AGENT * json_object_size(jget(wait->pool, "agents"))),
              look, wait);
}

static void probes_ended(Error *err, json_t *result, void *user) {
    Wait *wait = user;
    wait->probes = NULL;
    json_decref(result);
    if (wait->death)
        error_free(err);
    else
        op_finish(&wait->op, err, NULL);
}

static void keep_line(const char *line, size_t length, void *user) {
    buf_printf(&((Wait *)user)->last_lines, "    %.*s\n", (int)length, line);
}

static void log_read(Error *err, json_t *result, void *user) {
    Wait *wait = user;
    error_free(err);
    json_decref(result);
    output(stderr, DIM, "%s", buf_text(&wait->last_lines));
    op_finish(&wait->op, error_copy(wait->death), NULL);
}

/* One that crashed, rather than refused to start, gets a few more tries: a run may be what crashes it. */
static bool has_died(const json_t *agent, const json_t *at_first) {
    int64_t status = jint(agent, "exit_status");
    return !agent || jstr_is(agent, "state", "exited") ||
           (jstr_is(agent, "state", "restarting") && (status == 1 || status == 2)) ||
           jint(agent, "restarts") - jint(at_first, "restarts") > MAX_RESTARTS;
}

static void report_death(Wait *wait, const char *name, const json_t *agent) {
    wait->death = agent ? error_new(ERR_FAILED, "%s exited with status %lld before it was ready", name,
                                    (long long)jint(agent, "exit_status"))
                        : error_new(ERR_FAILED, "%s was removed before it was ready", name);
    wait->death = error_remedy(wait->death, "fix what its log above says, then swarmctl up");
    op_cancel(wait->probes);
    output(stderr, RED, "  %s: exited; its last log lines:\n", name);
    LogRequest request = {
        .swarm = jstr(wait->pool, "swarm"), .agent = name, .tail = LAST_LINES, .on_line = keep_line};
    op_limit(wait->runtime->logs_start(&request, THEN(wait, log_read)), ANSWER_MS,
             error_new(ERR_TIMEOUT, "no log"));
}

static void looked(Error *err, json_t *result, void *user) {
    Wait *wait = user;
    AUTO(json_t) live = result;
    if (err || op_stopped(&wait->op)) {
        op_finish(&wait->op, err, NULL);
        return;
    }
    wait->first_seen = wait->first_seen ?: json_incref(jget(live, "agents"));
    EACH_MEMBER(wait->wanted, name, word) {
        const json_t *agent = jget(jget(live, "agents"), name);
        if (has_died(agent, jget(wait->first_seen, name))) {
            report_death(wait, name, agent);
            return;
        }
    }
    look_later(wait);
}

static void look(void *user) {
    Wait *wait = user;
    wait->runtime->inspect_start(jstr(wait->pool, "swarm"), false, THEN(wait, looked));
}

static void wait_clear(void *self) {
    Wait *wait = self;
    timer_clear(&wait->timer);
    json_decref(wait->first_seen);
    error_free(wait->death);
    buf_clear(&wait->last_lines);
}

Error *health_wait_ready(const Runtime *runtime, const json_t *pool, const json_t *wanted) {
    static const OpType type = {.size = sizeof(Wait), .clear = wait_clear};
    Wait *wait = op_new(&type, AWAITED);
    wait->runtime = runtime;
    wait->pool = pool;
    wait->wanted = wanted;
    wait->probes = op_all(true, THEN(wait, probes_ended));
    EACH_MEMBER(wanted, name, word)
        probe_start(pool, name, json_string_value(word), op_all_slot(wait->probes));
    look_later(wait);
    return AWAIT(NULL, &wait->op);
}
