#include "agentd/audit/audit.h"

#include "agentd/run/config.h"
#include "agentd/store/journal.h"
#include "agentd/telemetry/metrics.h"
#include "lib/base/id.h"
#include "lib/base/log.h"
#include "lib/base/redact.h"

enum { REFUSAL_WINDOW_MS = 60000 };

static Id add_entry(const char *who, const char *action, const char *agent, const char *target,
                    json_t *detail) {
    Id id = id_new();
    AUTO(json_t) shown = redact_json(detail);
    json_decref(detail);
    journal_write("INSERT INTO audit VALUES (?, ?, ?, ?, ?, ?, 1)", "sssssj", id.text, who, action, agent,
                  target, shown);
    return id;
}

void audit_note(const char *who, const char *action, const char *agent, const char *target, json_t *detail) {
    add_entry(who, action, agent, target, detail);
}

static struct {
    json_t *recent; /* by what they have in common: {id, count, saved} */
    Timer window;
} refusals;

static void save_counts(void) {
    EACH_MEMBER(refusals.recent, key, refusal) {
        if (jint(refusal, "count") > jint(refusal, "saved"))
            journal_write("UPDATE audit SET count = ? WHERE id = ?", "is", jint(refusal, "count"),
                          jstr(refusal, "id"));
        jset(refusal, "saved", json_incref(jget(refusal, "count")));
    }
}

void audit_flush(void) {
    save_counts();
    json_decref(MOVE(refusals.recent));
    timer_clear(&refusals.window);
}

static void window_closed(void *unused) {
    audit_flush();
}

void audit_refusal(const char *who, const char *agent, const char *target, const char *why) {
    AUTO(char) key = who ? xformat("%s\n%s\n%s", who, agent ?: "", target) : xstrdup("");
    json_t *refusal = jget(refusals.recent, key);
    metric_add(METRIC_REFUSALS, "", 1);
    if (refusal) {
        jset(refusal, "count", json_integer(jint(refusal, "count") + 1));
        return;
    }
    if (!refusals.recent) {
        refusals.recent = json_object();
        timer_set(&refusals.window, REFUSAL_WINDOW_MS, window_closed, NULL);
    }
    log_warn(NULL, "refused %s to %s: %s", target, who ?: "an unknown caller", why);
    Id id = add_entry(who ?: "unknown", "refused", agent, target, json_pack("{s:o}", "why", json_text(why)));
    json_object_set_new_nocheck(refusals.recent, key,
                                json_pack("{s:s, s:i, s:i}", "id", id.text, "count", 1, "saved", 1));
}

static void rows_read(Error *err, json_t *rows, void *op) {
    EACH_ITEM(rows, row)
        jset(row, "at", json_string(time_text(id_time_ms(jstr(row, "id"))).text));
    op_finish(op, err, rows);
}

/* Each half is cut to the page by itself, so that it walks its index no further than it must. */
#define NEWEST_OF(source, agent)                                                                             \
    "SELECT * FROM (SELECT id, who, action, " agent " AS agent, target, detail AS detail_json, count"        \
    " FROM " source " WHERE id < ?1 AND (?2 IS NULL OR who IN (?2, 'user:' || lower(?2)))"                   \
    " AND (?3 IS NULL OR ?3 IN (action, substr(action, 1, instr(action, '.') - 1)))"                         \
    " AND (?4 IS NULL OR ?4 = " agent ") ORDER BY id DESC LIMIT ?5)"

Op *audit_list_start(const AuditFilter *filter, Then then) {
    static const OpType type = {.size = sizeof(Op)};
    Op *op = op_new(&type, then);
    save_counts();
    journal_query_start((Then){op, rows_read, op},
                        NEWEST_OF("audit", "iif(action = 'run.start', ?6, agent)") //
                        " UNION ALL " NEWEST_OF("run_starts", "?6") " ORDER BY id DESC LIMIT ?5",
                        "ssssis", filter->before ?: "g", filter->who, filter->action, filter->agent,
                        filter->limit, config_agent_name());
    return op;
}

void audit_erase(int64_t before_ms) {
    audit_flush();
    journal_write("DELETE FROM audit WHERE id < printf('%012x', ?)", "i", before_ms);
}
