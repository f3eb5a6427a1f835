#include "agentd/run/budget.h"

#include "agentd/store/run_table.h"

enum { DAY_MS = 86400000 };
static const double warning_share = 0.8;

static double spent_today(const Agent *agent) {
    return agent->spending.day == clock_unix_ms() / DAY_MS ? agent->spending.usd : 0;
}

void budget_set_spent_today(Agent *agent, double usd) {
    agent->spending = (DailySpending){clock_unix_ms() / DAY_MS, usd};
}

static void set_tighter(json_t *limits, const char *name, const json_t *own, const json_t *given) {
    json_t *a = jget(own, name), *b = jget(given, name);
    jset(limits, name, json_incref(!a || (b && json_number_value(b) < json_number_value(a)) ? b : a));
}

json_t *budget_limits_for(const json_t *own, const json_t *given) {
    static const char *const names[] = {"max_depth", "timeout_ms", "max_tokens", "max_cost"};
    json_t *limits = json_object();
    for (size_t i = 0; i < COUNT(names); i++)
        set_tighter(limits, names[i], own, given);
    if (!jget(limits, "max_cost"))
        jset(limits, "max_cost", json_incref(jget(own, "default_max_cost")));
    if (jbool(given, "shared") && (jget(given, "max_tokens") || jget(given, "max_cost")))
        jset(limits, "shared", json_true());
    return limits;
}

static const json_t *limits_of(const Run *run) {
    return jget(run->state.accepted, "limits");
}

static int64_t tokens_spent(const Run *run) {
    return run->state.usage.input_tokens + run->state.usage.output_tokens;
}

bool budget_is_known(Run *run, size_t place) {
    if (!jbool(limits_of(run), "shared") || run->budget.granted_place >= place)
        return true;
    if (run->budget.asked_place < place) {
        run->budget.asked_place = json_array_size(run->state.records);
        run->budget.tokens_when_asked = tokens_spent(run);
        run->budget.cost_when_asked = run->state.usage.budget_usd;
        run_append(run, RECORD("allowance", "s:I", "place", (json_int_t)run->budget.asked_place));
    }
    return false;
}

bool budget_is_awaited(const Run *run) {
    return run->budget.asked_place > run->budget.granted_place;
}

void budget_grant(Run *run, const json_t *grant) {
    if (!run->budget.asked_place || (size_t)jint(grant, "place") != run->budget.asked_place)
        return;
    run->budget.granted_place = run->budget.asked_place;
    run->budget.max_tokens =
        jget(grant, "max_tokens") ? run->budget.tokens_when_asked + jint(grant, "max_tokens") : INT64_MAX;
    run->budget.max_cost =
        jget(grant, "max_cost") ? run->budget.cost_when_asked + jnum(grant, "max_cost") : 1e18;
    run_changed(run);
}

json_t *budget_left(const Run *run) {
    const json_t *limits = limits_of(run);
    int64_t tokens = jint(limits, "max_tokens");
    double cost = jnum(limits, "max_cost");
    if (run->budget.granted_place) {
        tokens = MIN(tokens, run->budget.max_tokens);
        cost = MIN(cost, run->budget.max_cost);
    }
    json_t *left = json_object();
    if (jget(limits, "max_tokens"))
        jset(left, "max_tokens", json_integer(MAX(tokens - tokens_spent(run), 0)));
    if (jget(limits, "max_cost"))
        jset(left, "max_cost", json_real(MAX(cost - run->state.usage.budget_usd, 0)));
    return left;
}

static Error *exhausted(const char *limit, Error *err) {
    return error_remedy(error_code(err, limit), "raise limits.%s", limit);
}

static const double rounding = 1e-9;

Error *(budget_check_day)(const Agent *agent) {
    double daily = agent->settings->limits.max_cost_per_day;
    if (daily <= 0 || spent_today(agent) < daily - rounding)
        return NULL;
    return exhausted("max_cost_per_day",
                     error_new(ERR_FAILED, "%s has spent $%.2f today (UTC), and its max_cost_per_day is $%g",
                               agent->name, spent_today(agent), daily));
}

void(budget_spend)(Agent *agent, double usd) {
    budget_set_spent_today(agent, spent_today(agent) + usd);
    run_table_add_spending(agent->spending.day, usd);
}

Error *budget_check(const Run *run) {
    const json_t *limits = limits_of(run);
    Error *err = budget_check_day(config_current()->settings);
    if (err)
        return err;
    if (!jget(limits, "max_tokens") && !jget(limits, "max_cost"))
        return NULL;
    AUTO(json_t) left = budget_left(run);
    const char *whose =
        jget(run->state.accepted, "root_trace_id") ? "what was left of the budget" : "the budget";
    if (jint_or(left, "max_tokens", 1) <= 0)
        return exhausted("max_tokens", error_new(ERR_FAILED, "%s, max_tokens of %lld, is used up", whose,
                                                 (long long)jint(limits, "max_tokens")));
    if (jget(left, "max_cost") && jnum(left, "max_cost") <= rounding)
        return exhausted("max_cost", error_new(ERR_FAILED, "%s, max_cost of $%g, is used up", whose,
                                               jnum(limits, "max_cost")));
    return NULL;
}

void budget_count(Run *run, const json_t *usage) {
    double usd = jnum(usage, "budget_usd"), spent = run->state.usage.budget_usd;
    if (usd <= 0)
        return;
    budget_spend(usd);
    double line =
        jnum(jget(run->settings, "limits"), "warn_cost") ?: jnum(limits_of(run), "max_cost") * warning_share;
    if (line > 0 && spent >= line && !run->budget.warned) {
        run->budget.warned = true;
        AUTO(char) message = xformat("this run has cost $%.2f so far", spent);
        run_notice(run, "budget_warning", message);
    }
}
