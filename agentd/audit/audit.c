#include "agentd/audit/audit.h"

#include "agentd/telemetry/telemetry.h"
#include "lib/base/log.h"
#include "lib/base/redact.h"

enum { REFUSAL_WINDOW_MS = 60000 };

/* Refusals that share an entry. Only the first is written at once, so that a flood costs no commits. */
typedef struct {
    Id entry;
    int64_t count, saved_count;
} Refusals;

struct AuditTrail {
    Store *store;
    Agent *agent;
    Map refusals; /* of this minute, by what they have in common */
    Timer window;
};

AuditTrail *audit_trail_new(Store *store, Agent *agent) {
    AuditTrail *trail = xalloc(sizeof *trail);
    *trail = (AuditTrail){.store = store, .agent = agent};
    return trail;
}

static Id add_entry(AuditTrail *trail, AuditEntry entry, json_t *taken_detail) {
    Id id = id_new();
    AUTO(json_t) shown = redact_json(taken_detail);
    json_decref(taken_detail);
    entry.id = id.text;
    entry.detail = shown;
    store_audit_add(trail->store, &entry);
    return id;
}

void audit_add(AuditTrail *trail, const char *who, const char *action, const char *agent, const char *target,
               json_t *detail) {
    add_entry(trail, (AuditEntry){.who = who, .action = action, .agent = agent, .target = target}, detail);
}

static void save_counts(AuditTrail *trail) {
    EACH_ENTRY(Refusals, &trail->refusals, refusals) {
        if (refusals->count > refusals->saved_count)
            store_audit_set_count(trail->store, refusals->entry.text, refusals->count);
        refusals->saved_count = refusals->count;
    }
}

static void close_window(void *self) {
    AuditTrail *trail = self;
    save_counts(trail);
    EACH_ENTRY(Refusals, &trail->refusals, refusals)
        free(refusals);
    map_clear(&trail->refusals);
    timer_clear(&trail->window);
}

void audit_trail_free(AuditTrail *trail) {
    if (trail)
        close_window(trail);
    free(trail);
}

void audit_add_refusal(AuditTrail *trail, const char *who, const char *agent, const char *target,
                       const char *why) {
    AUTO(char) key = who ? xformat("%s\n%s\n%s", who, agent ?: "", target) : xstrdup("");
    Refusals *refusals = map_get(&trail->refusals, key);
    if (trail->agent)
        metric_add(&trail->agent->telemetry->metrics, METRIC_REFUSALS, "", 1);
    if (refusals) {
        refusals->count++;
        return;
    }
    if (!trail->refusals.table)
        timer_set(&trail->window, REFUSAL_WINDOW_MS, close_window, trail);
    log_warn(NULL, "refused %s to %s: %s", target, who ?: "an unknown caller", why);
    AuditEntry entry = {.who = who ?: "unknown", .action = "refused", .agent = agent, .target = target};
    refusals = xalloc(sizeof *refusals);
    *refusals = (Refusals){add_entry(trail, entry, json_pack("{s:o}", "why", json_text(why))), 1, 1};
    map_put(&trail->refusals, key, refusals);
}

typedef struct {
    Op op;
    json_t *entries;
} Listing;

static void add_to_listing(const AuditEntry *entry, void *self) {
    json_array_append_new(((Listing *)self)->entries,
                          json_pack("{s:s, s:s, s:s, s:s?, s:s?, s:O?, s:I, s:s}", "id", entry->id, //
                                    "who", entry->who, "action", entry->action, "agent", entry->agent,
                                    "target", entry->target, "detail", entry->detail, //
                                    "count", (json_int_t)entry->count,                //
                                    "at", time_text(id_time_ms(entry->id)).text));
}

static void listed(Error *err, json_t *nothing, void *self) {
    Listing *listing = self;
    json_decref(nothing);
    op_finish(&listing->op, err, MOVE(listing->entries));
}

static void listing_clear(void *self) {
    json_decref(((Listing *)self)->entries);
}

Op *audit_list_start(AuditTrail *trail, const AuditQuery *query, Then then) {
    static const OpType type = {.size = sizeof(Listing), .clear = listing_clear};
    Listing *listing = op_new(&type, then);
    listing->entries = json_array();
    save_counts(trail);
    store_audit_list_start(trail->store, query, add_to_listing, THEN(listing, listed));
    return &listing->op;
}

void audit_end_counting(AuditTrail *trail) {
    close_window(trail);
}
