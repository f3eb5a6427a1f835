/* A tick's run has the tick as its idempotency key, and the journal holds each schedule's last tick. So
 * neither a restart nor a clock that is set back can run one twice. */
#include "agentd/triggers/schedules.h"

#include "agentd/front/standing.h"
#include "agentd/run/registry.h"
#include "agentd/store/journal.h"
#include "lib/base/log.h"
#include "lib/spec/cron.h"

enum {
    CATCH_UP_S = 3600,        /* how late a repeating schedule's tick may still run */
    WRONG_CLOCK_S = 3 * 3600, /* a last tick this far ahead came from a clock that has since been put right */
    RETRY_S = 10,
};

typedef struct {
    json_t *body;
    Cron cron;
    int64_t last; /* its last tick, or when it began */
    int64_t not_before;
    int64_t missed; /* the tick that the log last said was missed */
    bool is_firing;
    int64_t next, next_as_of; /* a tick to come and when it was worked out; `next` is 0 if unknown */
} Schedule;

static struct {
    Op *root; /* the parent of all work; NULL until there is a schedule to keep */
    bool is_loaded;
    Map all;
    sd_event_source *alarm;
    Soon look; /* one for all the ticks that end together */
} keeper;

static void look_at_clock(void *unused);

static int64_t now_s(void) {
    return clock_unix_ms() / 1000;
}

static const json_t *scheduler_config(void) {
    EACH_ITEM(jget(config_current()->settings, "toolsets"), toolset)
        if (jstr_is(toolset, "type", "builtin") && jstr_is(toolset, "name", "scheduler"))
            return toolset;
    return NULL;
}

static const json_t *zone_of(const Schedule *schedule) {
    if (jget(schedule->body, "owner"))
        return jget(scheduler_config(), "zone");
    return jget(jget(config_current()->settings, "zones"), jstr_or(schedule->body, "timezone", ""));
}

static bool repeats(const Schedule *schedule) {
    return jget(schedule->body, "cron");
}

/* Says once that ticks between the last one and `tick` will never run. */
static void note_missed(Schedule *schedule, int64_t tick) {
    int64_t first = jint(schedule->body, "first");
    int64_t due =
        first > schedule->last ? first : cron_next(&schedule->cron, zone_of(schedule), schedule->last);
    if (due >= tick || due == schedule->missed)
        return;
    schedule->missed = due;
    log_warn(NULL, "schedule %s missed its ticks from %s, while the agent was away; it goes on at %s",
             jstr(schedule->body, "id"), zone_text(zone_of(schedule), due).text,
             zone_text(zone_of(schedule), tick).text);
}

/* The latest tick that is due and not too late, else the next one to come. */
static int64_t tick_to_run(Schedule *schedule, int64_t now) {
    int64_t first = jint(schedule->body, "first");
    if (!repeats(schedule))
        return first;
    if (schedule->next_as_of <= now && now < schedule->next)
        return schedule->next;
    int64_t after = MAX(schedule->last > now + WRONG_CLOCK_S ? now : schedule->last, now - CATCH_UP_S);
    int64_t tick = first > after ? first : cron_next(&schedule->cron, zone_of(schedule), after);
    for (int64_t later; tick <= now && (later = cron_next(&schedule->cron, zone_of(schedule), tick)) <= now;)
        tick = later;
    note_missed(schedule, tick);
    schedule->next = tick > now ? tick : 0;
    schedule->next_as_of = now;
    return tick;
}

static Schedule *keep(const json_t *body, int64_t last) {
    Cron cron = {0};
    if (!jstr(body, "id") || (jstr(body, "cron") && cron_parse(jstr(body, "cron"), &cron)))
        return NULL;
    Schedule *schedule = xalloc(sizeof *schedule);
    *schedule = (Schedule){.body = json_share(body), .cron = cron, .last = last};
    map_put(&keeper.all, jstr(body, "id"), schedule);
    return schedule;
}

static void save(const Schedule *schedule) {
    if (schedule)
        journal_write("INSERT OR REPLACE INTO schedules VALUES (?, ?, ?)", "sji", jstr(schedule->body, "id"),
                      schedule->body, schedule->last);
}

static void schedule_free(Schedule *schedule) {
    json_decref(schedule->body);
    free(schedule);
}

static void erase(Schedule *schedule) {
    journal_write("DELETE FROM schedules WHERE id = ?", "s", jstr(schedule->body, "id"));
    map_remove(&keeper.all, jstr(schedule->body, "id"));
    schedule_free(schedule);
}

typedef struct {
    Op op;
    char *id, *caller, *key;
    int64_t tick;
    Run *earlier;
    bool is_unwanted;
} Firing;

static char *key_of(const char *id, int64_t tick) {
    return xformat("schedule %s %lld", id, (long long)tick);
}

static const char *why_to_skip(const Firing *firing, const Schedule *schedule) {
    AUTO(char) last_key = key_of(firing->id, schedule->last);
    const Run *last = registry_live_by_key(firing->caller, last_key);
    if (last && text_is(state_status(&last->state), "running"))
        return "its last run is still at work";
    if (firing->is_unwanted)
        return "whoever it was made for may no longer use the agent";
    return NULL;
}

static Error *start_run(const Firing *firing, const Schedule *schedule) {
    const char *why = why_to_skip(firing, schedule);
    if (why) {
        log_warn(NULL, "schedule %s skips a tick: %s", firing->id, why);
        return NULL;
    }
    Run *run;
    return registry_accept(json_pack("{s:s, s:O, s:s}", "caller", firing->caller, "message",
                                     jget(schedule->body, "message"), "key", firing->key),
                           &run);
}

static void looked_up(Error *taken_err, json_t *findings, void *self) {
    AUTO(Error) err = taken_err;
    Firing *firing = self;
    firing->is_unwanted = json_is_false(json_array_get(findings, 1));
    json_decref(findings);
    Schedule *schedule = op_stopped(&firing->op) || !keeper.root ? NULL : map_get(&keeper.all, firing->id);
    op_finish(&firing->op, NULL, NULL);
    if (!schedule || !schedule->is_firing)
        return;
    schedule->is_firing = false;
    err = err ?: firing->earlier ? NULL : start_run(firing, schedule);
    if (err) {
        log_warn(NULL, "schedule %s will try again: %s", firing->id, err->message);
        schedule->not_before = now_s() + RETRY_S;
    } else if (repeats(schedule)) {
        schedule->last = firing->tick;
        schedule->next = 0;
        save(schedule);
    } else {
        erase(schedule);
    }
    soon_set_last(&keeper.look, look_at_clock, NULL);
}

static void firing_clear(void *self) {
    Firing *firing = self;
    run_release(firing->earlier);
    free(firing->id);
    free(firing->caller);
    free(firing->key);
}

static void fire(Schedule *schedule, int64_t tick) {
    static const OpType type = {.size = sizeof(Firing), .clear = firing_clear};
    Firing *firing = op_new(&type, (Then){.parent = keeper.root});
    schedule->is_firing = true;
    firing->id = xstrdup(jstr(schedule->body, "id"));
    firing->caller = xstrdup(jstr(schedule->body, "owner")) ?: xformat("schedule:%s", firing->id);
    firing->key = key_of(firing->id, tick);
    firing->tick = tick;
    Op *all = op_all(false, THEN(firing, looked_up));
    registry_find_by_key_start(firing->caller, firing->key, &firing->earlier, op_all_slot(all));
    if (jstr(schedule->body, "top_agent"))
        standing_check_start(firing->caller, jstr(schedule->body, "top_agent"), op_all_slot(all));
}

static int alarm_rang(sd_event_source *source, uint64_t usec, void *unused) {
    look_at_clock(NULL);
    return 0;
}

/* What a model made sleeps while the agent has no scheduler. */
static bool is_in_force(const Schedule *schedule) {
    return !jget(schedule->body, "owner") || scheduler_config();
}

/* The alarm is on the wall clock, so it also rings when that is set forward or the machine wakes. */
static void look_at_clock(void *unused) {
    int64_t now = now_s(), next = INT64_MAX;
    EACH_ENTRY(Schedule, &keeper.all, schedule) {
        if (schedule->is_firing || !is_in_force(schedule))
            continue;
        int64_t tick = tick_to_run(schedule, now), due = MAX(tick, schedule->not_before);
        if (due <= now)
            fire(schedule, tick);
        else
            next = MIN(next, due);
    }
    keeper.alarm = sd_event_source_disable_unref(keeper.alarm);
    if (next != INT64_MAX)
        sd_event_add_time(loop_event(), &keeper.alarm, CLOCK_REALTIME, (uint64_t)next * 1000000, 1000,
                          alarm_rang, NULL);
}

static void match_spec(void) {
    AUTO(json_t) unlisted = json_copy(keeper.all.table);
    EACH_ITEM(jget(config_current()->settings, "schedules"), body) {
        Schedule *known = map_get(&keeper.all, jstr_or(body, "id", ""));
        json_object_del(unlisted, jstr_or(body, "id", ""));
        if (known) {
            json_decref(known->body);
            known->body = json_share(body);
        } else {
            save(keep(body, now_s()));
        }
    }
    EACH_ENTRY(Schedule, &keeper.all, schedule)
        schedule->next = 0; /* its zone may have changed */
    EACH_ENTRY(Schedule, &(Map){unlisted}, schedule)
        if (!jget(schedule->body, "owner"))
            erase(schedule);
    look_at_clock(NULL);
}

static void loaded(Error *taken_err, json_t *taken_rows, void *root) {
    AUTO(Error) err = taken_err;
    AUTO(json_t) rows = taken_rows;
    if (root != keeper.root)
        return;
    if (err)
        log_error(NULL, "read the schedules: %s", err->message);
    EACH_ITEM(rows, row)
        keep(jget(row, "body"), jint(row, "last"));
    keeper.is_loaded = true;
    match_spec();
}

static void load_once(void) {
    static const OpType type = {.size = sizeof(Op)};
    if (keeper.root)
        return;
    keeper.root = op_new(&type, DETACHED);
    journal_query_start((Then){keeper.root, loaded, keeper.root},
                        "SELECT body AS body_json, last FROM schedules ORDER BY rowid", "");
}

void schedules_follow_spec(void) {
    if (keeper.is_loaded)
        match_spec();
    else if (jget(config_current()->settings, "schedules") || scheduler_config())
        load_once();
}

void schedules_stop(void) {
    if (keeper.root)
        op_cancel(MOVE(keeper.root));
    soon_clear(&keeper.look);
    keeper.alarm = sd_event_source_disable_unref(keeper.alarm);
    EACH_ENTRY(Schedule, &keeper.all, schedule)
        schedule_free(schedule);
    map_clear(&keeper.all);
}

/* The journal answers in order. */
Op *schedules_ready_start(Then then) {
    load_once();
    return journal_query_start(then, "SELECT 1", "");
}

/* A tick that is being started is as good as run. */
static int64_t next_tick(Schedule *schedule, int64_t now) {
    return schedule->is_firing && repeats(schedule) ? cron_next(&schedule->cron, zone_of(schedule), now)
                                                    : tick_to_run(schedule, now);
}

json_t *schedules_list(const char *owner) {
    json_t *list = json_array();
    EACH_ENTRY(Schedule, &keeper.all, schedule) {
        const json_t *body = schedule->body, *zone = zone_of(schedule);
        if (is_in_force(schedule) && (!owner || jstr_is(body, "owner", owner)))
            json_array_append_new(
                list, json_pack("{s:O, s:O, s:O*, s:s, s:O*, s:s}", "id", jget(body, "id"), "message",
                                jget(body, "message"), "cron", jget(body, "cron"), "timezone",
                                jstr_or(zone, "name", "UTC"), "owner", jget(body, "owner"), "next",
                                zone_text(zone, next_tick(schedule, now_s())).text));
    }
    return list;
}

void schedules_add(json_t *schedule) {
    if (!map_get(&keeper.all, jstr(schedule, "id")))
        save(keep(schedule, now_s() - 1));
    json_decref(schedule);
    look_at_clock(NULL);
}

Error *schedules_cancel(const char *id, const char *owner) {
    Schedule *schedule = map_get(&keeper.all, id);
    if (!schedule || (owner && !jstr_is(schedule->body, "owner", owner)))
        return error_new(ERR_NOT_FOUND, "there is no schedule \"%.100s\"", id);
    if (!jget(schedule->body, "owner"))
        return error_remedy(error_new(ERR_CONFLICT, "the schedule %s is in the agentfile", id),
                            "remove it there, and run swarmctl up");
    erase(schedule);
    look_at_clock(NULL);
    return NULL;
}
