#include "swarmctl/swarm/outcome.h"

#include "swarmctl/swarm/trust.h"
#include "swarmctl/terminal/output.h"

static const struct {
    const char *name, *predicted;
} words[] = {
    [OUTCOME_UNCHANGED] = {"unchanged", "unchanged"},
    [OUTCOME_STARTED] = {"started", "would be started"},
    [OUTCOME_REPLACED] = {"replaced", "would be replaced; its runs resume"},
    [OUTCOME_UPDATED] = {"updated", "would take new settings, with no restart"},
    [OUTCOME_NEW_TOOLS] = {"updated", "would have its tools restarted, and go on running"},
    [OUTCOME_REMOVED] = {"removed", "would finish its runs, and be removed"},
    [OUTCOME_RETIRING] = {"retiring", NULL},
    [OUTCOME_RESTARTED] = {"restarted", NULL},
};

const char *outcome_name(Outcome outcome) {
    return words[outcome].name;
}

void outcomes_set(Outcomes *outcomes, const char *agent, Outcome outcome) {
    AgentOutcome *known = MAP_FIND(*outcomes, agent);
    if (known)
        known->outcome = outcome;
    else
        *LIST_ADD(*outcomes) = (AgentOutcome){xstrdup(agent), outcome};
}

void outcomes_clear(Outcomes *outcomes) {
    EACH_OF(*outcomes, one)
        free(one->agent);
    free(outcomes->items);
    *outcomes = (Outcomes){0};
}

void up_result_clear(UpResult *result) {
    pool_release(result->pool);
    pool_release(result->before);
    outcomes_clear(&result->outcomes);
    json_decref(result->grants);
}

static json_t *lines_beyond(const TextList *lines, const TextList *others) {
    json_t *beyond = json_array();
    EACH_OF(*lines, line)
        if (!text_list_has(others, *line))
            json_array_append_new(beyond, json_text(*line));
    return beyond;
}

/* {added, removed} for a running agent whose policy would change; else NULL. The caller owns it. */
static json_t *network_change(const UpResult *result, const char *agent) {
    if (!result->before)
        return NULL;
    const PoolAgent *now = pool_agent(result->before, agent), *next = pool_agent(result->pool, agent);
    if (!now || !next)
        return NULL;
    const TextList *had = now->network.items ? &now->network : &(TextList){(char *[]){"direct"}, 1};
    AUTO(json_t) added = lines_beyond(&next->network, had);
    AUTO(json_t) removed = lines_beyond(had, &next->network);
    bool differs = json_array_size(added) || json_array_size(removed);
    return differs ? json_pack("{s:O, s:O}", "added", added, "removed", removed) : NULL;
}

static void print_prediction(const UpResult *result, const AgentOutcome *one) {
    AUTO(json_t) change = network_change(result, one->agent);
    output(stdout, PLAIN, "  %s: %s\n", one->agent, words[one->outcome].predicted);
    EACH_ITEM(jget(change, "removed"), line)
        output(stdout, PLAIN, "    network: - %s\n", json_string_value(line));
    EACH_ITEM(jget(change, "added"), line)
        output(stdout, PLAIN, "    network: + %s\n", json_string_value(line));
}

static void print_dry_run(const UpResult *result) {
    output(stdout, PLAIN, "%s (%s runtime); this is a dry run, and nothing was done:\n", result->pool->swarm,
           result->pool->runtime);
    EACH_OF(result->outcomes, one)
        if (words[one->outcome].predicted)
            print_prediction(result, one);
    if (json_array_size(result->grants))
        output(stdout, PLAIN, "It would need your trust, as it:\n");
    trust_print(stdout, result->grants);
}

static void print_json(const UpResult *result, bool is_dry_run) {
    const Pool *pool = result->pool;
    json_t *agents = json_array();
    EACH_OF(result->outcomes, one)
        json_array_append_new(agents, json_pack("{s:s, s:s, s:o*}", "name", one->agent, "change",
                                                outcome_name(one->outcome), "network",
                                                network_change(result, one->agent)));
    AUTO(json_t) report = json_pack("{s:s, s:s, s:s?, s:s, s:o, s:o*, s:O*}", "swarm", pool->swarm, "runtime",
                                    pool->runtime, "url", pool->url, "entry", pool->entry, "agents", agents,
                                    "dry_run", is_dry_run ? json_true() : NULL, "grants", result->grants);
    output_json(report);
}

void swarm_report(const json_t *args, const UpResult *result) {
    CommandFlags flags = command_flags(args);
    bool changed = false;
    EACH_OF(result->outcomes, one)
        changed |= one->outcome != OUTCOME_UNCHANGED;
    if (flags.wants_json)
        print_json(result, flags.is_dry_run);
    else if (flags.is_dry_run)
        print_dry_run(result);
    else
        output(stdout, PLAIN, "%s is %s at %s\n", result->pool->swarm, changed ? "up" : "up to date",
               result->pool->url);
}
