/* Lets a model have its agent run later, for the person whose run it is. */
#include <time.h>

#include "agentd/run/agent.h"
#include "agentd/run/run.h"
#include "agentd/triggers/schedules.h"
#include "lib/base/embed.h"
#include "lib/spec/cron.h"
#include "lib/spec/principal.h"

enum { MAX_SCHEDULES = 100, ID_LENGTH = 12, DAY_S = 24 * 3600, MAX_DELAY_S = 3650 * DAY_S };

EMBED(scheduler_definitions, "agentd/tools/scheduler.json");

/* "now", "90s", "2h30m", "in 1 hour 30 minutes". */
static bool read_delay(const char *text, int64_t *seconds) {
    static const char *const units[] = {"seconds", "secs", "minutes", "mins",
                                        "hours",   "hrs",  "days",    "weeks"};
    static const double lengths[] = {1, 1, 60, 60, 3600, 3600, DAY_S, 7 * DAY_S};
    double sum = 0;
    const char *amounts = text_after(text, "in ") ?: text;
    for (const char *at = text_is(text, "now") ? "" : amounts; *at;) {
        char *unit;
        double count = strtod(at, &unit);
        bool has_count = unit != at;
        unit += strspn(unit, " ");
        size_t length = strspn(unit, "abcdefghijklmnopqrstuvwxyz"), i = 0;
        while (i < COUNT(units) && strncmp(units[i], unit, length) != 0)
            i++;
        if (!has_count || !length || i == COUNT(units) || !(count >= 0))
            return false;
        sum += count * lengths[i];
        at = unit + length + strspn(unit + length, " ,");
    }
    *seconds = (int64_t)MIN(sum, MAX_DELAY_S);
    return sum <= MAX_DELAY_S;
}

/* Gives what follows the time of day, or NULL. */
static const char *read_clock(const char *text, struct tm *parts) {
    static const char *const forms[] = {"%I:%M %p", "%I %p", "%H:%M:%S", "%H:%M"};
    text += strspn(text, " T");
    for (size_t i = 0; i < COUNT(forms); i++) {
        struct tm read = {.tm_year = parts->tm_year, .tm_mon = parts->tm_mon, .tm_mday = parts->tm_mday};
        const char *rest = strptime(text_after(text, "at ") ?: text, forms[i], &read);
        if (rest) {
            *parts = read;
            return rest + (*rest == '.' ? strspn(rest, ".0123456789") : 0);
        }
    }
    return NULL;
}

static bool read_moment(const char *text, const json_t *zone, int64_t now, int64_t *time) {
    const char *tomorrow = text_after(text, "tomorrow");
    struct tm parts, date = {0}, offset = {0};
    gmtime_r(&(time_t){now + zone_offset(zone, now) + (tomorrow ? DAY_S : 0)}, &parts);
    const char *dated = strptime(text, "%Y-%m-%d", &date);
    parts = dated ? date : parts;
    int day = parts.tm_mday;
    const char *rest = read_clock(dated ?: tomorrow ?: text_after(text, "today") ?: text, &parts);
    bool has_offset = rest && *rest;
    if (!rest || (has_offset && !text_is(strptime(rest, " %z", &offset), "")))
        return false;
    int64_t local = timegm(&parts);
    *time = has_offset ? local - offset.tm_gmtoff : zone_time_of(zone, local);
    if (*time < now && !dated && !text_after(text, "to"))
        *time = has_offset ? *time + DAY_S : zone_time_of(zone, local + DAY_S);
    return parts.tm_mday == day; /* or timegm() has turned February 30 into March */
}

static Error *add_first_time(json_t *schedule, const json_t *arguments, const json_t *zone) {
    const char *text = jstr_or(arguments, "time", "");
    bool has_cron = jget(schedule, "cron");
    int64_t now = clock_unix_ms() / 1000, time = 0;
    if (has_cron && (text_is_blank(text) || text_is(text, "now")))
        return NULL;
    bool is_delay = !text_is_blank(text) && read_delay(text, &time);
    if (!is_delay && !read_moment(text, zone, now, &time))
        return error_remedy(error_new(ERR_INVALID, "\"%.100s\" is not a time", text),
                            "write a delay such as 30m, a time of day such as 09:30, or %s",
                            zone_text(zone, now).text);
    time += is_delay ? now : 0;
    if (time < now)
        return error_new(ERR_INVALID, "that time has passed: it is now %s", zone_text(zone, now).text);
    jset(schedule, "first", json_integer(time));
    if (has_cron || !jbool(arguments, "recurring"))
        return NULL;
    if (is_delay)
        return error_new(ERR_INVALID, "a recurring schedule needs `cron`, or a time of day");
    int minutes = (int)((time + zone_offset(zone, time)) % DAY_S / 60);
    jset(schedule, "cron", json_textf("%d %d * * *", minutes % 60, minutes / 60));
    return NULL;
}

static Error *add_cron(json_t *schedule, const char *text) {
    const char *fault = text_is_blank(text) ? NULL : cron_parse(text, &(Cron){0});
    if (!fault && !text_is_blank(text))
        jset(schedule, "cron", json_text(text));
    return fault ? error_new(ERR_INVALID, "cron %s", fault) : NULL;
}

static void add_line(Buf *text, const json_t *schedule) {
    buf_printf(text, "%s: next at %s", jstr(schedule, "id"), jstr(schedule, "next"));
    if (jget(schedule, "cron"))
        buf_printf(text, ", then by \"%s\" in %s", jstr(schedule, "cron"), jstr(schedule, "timezone"));
    buf_printf(text, ". %s\n", jstr(schedule, "message"));
}

static Error *create(const ToolCall *call, const char *owner, const char *id) {
    AUTO(json_t) existing = schedules_list(owner);
    if (json_array_size(existing) >= MAX_SCHEDULES)
        return error_new(ERR_BUSY, "the limit is %d schedules; cancel one first", MAX_SCHEDULES);
    const char *channel = jstr(call->arguments, "channel");
    bool has_channel = !text_is_blank(channel);
    AUTO(json_t) schedule =
        json_pack("{s:s, s:s, s:o}", "id", id, "owner", owner, "message",
                  json_textf("Scheduled task, to be done now: %s%s%s", jstr(call->arguments, "description"),
                             has_channel ? "\nThe result is for: " : "", has_channel ? channel : ""));
    if (principal_of(owner).kind == PRINCIPAL_USER)
        jset(schedule, "top_agent", json_text(state_scope(&call->run->state).agent));
    Error *err = add_cron(schedule, jstr(call->arguments, "cron"))
                     ?: add_first_time(schedule, call->arguments, jget(call->toolset->config, "zone"));
    if (!err)
        schedules_add(MOVE(schedule));
    return err;
}

static Error *act(const ToolCall *call, const json_t *ready, Buf *text) {
    const char *owner = state_scope(&call->run->state).caller;
    if (tool_call_is(call, "schedule_cancel")) {
        buf_puts(text, "Cancelled.");
        return schedules_cancel(jstr(call->arguments, "schedule_id"), owner);
    }
    AUTO(char) made =
        tool_call_is(call, "schedule_create") ? xstrndup(id_hash_text(call->id).text, ID_LENGTH) : NULL;
    Error *err = made ? create(call, owner, made) : NULL;
    AUTO(json_t) schedules = schedules_list(owner);
    EACH_ITEM(schedules, schedule)
        if (!made || jstr_is(schedule, "id", made))
            add_line(text, schedule);
    buf_printf(text, "%sIt is now %s.", text->length ? "" : "No schedules. ",
               zone_text(jget(call->toolset->config, "zone"), clock_unix_ms() / 1000).text);
    return err;
}

static Op *call_start(const ToolCall *call, Then then) {
    Then step = tool_report_then(call, act, then);
    schedules_ready_start(step);
    return step.parent;
}

static void open_toolset(Toolset *toolset) {
    toolset_offer_defined(toolset, scheduler_definitions, "scheduler");
}

static const ToolsetType scheduler_toolset = {
    .name = "builtin:scheduler", .open = open_toolset, .call_start = call_start};
TABLE_ROW(toolset_types, scheduler_toolset);
