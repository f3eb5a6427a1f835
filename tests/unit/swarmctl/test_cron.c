#include <time.h>

#include "lib/spec/cron.h"
#include "swarmctl/agentfile/zone.h"
#include "tests/unit/unit.h"

enum { MINUTE = 60, HOUR = 3600, DAY = 24 * HOUR };

static int64_t time_of(const char *text) {
    struct tm parts = {0};
    assert_non_null(strptime(text, "%Y-%m-%dT%H:%M:%S%z", &parts));
    long offset = parts.tm_gmtoff;
    return timegm(&parts) - offset;
}

static void ticks_across_clock_changes(void **state) {
    /* The zone, the expression, a time, and the next ticks after it. */
    static const char *const cases[][6] = {
        {"UTC", "0 9 * * 1-5", "2027-01-01T09:00:00Z", "2027-01-04T09:00:00+00:00",
         "2027-01-05T09:00:00+00:00"},
        {"UTC", " 0 0 29 FEB * ", "2096-03-01T00:00:00Z", "2104-02-29T00:00:00+00:00"},
        {"UTC", "0 0 13 * fri-sun", "2027-01-09T00:00:00Z", "2027-01-10T00:00:00+00:00",
         "2027-01-13T00:00:00+00:00", "2027-01-15T00:00:00+00:00"},
        {"UTC", "@monthly", "2027-01-01T00:00:00Z", "2027-02-01T00:00:00+00:00"},
        {"Europe/Berlin", "30 2 * * *", "2027-03-27T00:00:00Z", "2027-03-27T02:30:00+01:00",
         "2027-03-28T03:00:00+02:00", "2027-03-29T02:30:00+02:00"},
        {"europe/berlin", "30 2 * * *", "2027-10-30T12:00:00Z", "2027-10-31T02:30:00+02:00",
         "2027-11-01T02:30:00+01:00"},
        {"Europe/Berlin", "30 2 * * *", "2027-10-31T02:10:00+01:00", "2027-11-01T02:30:00+01:00"},
        {"Europe/Berlin", "30 * * * *", "2027-10-31T00:00:00Z", "2027-10-31T02:30:00+02:00",
         "2027-10-31T02:30:00+01:00", "2027-10-31T03:30:00+01:00"},
        {"America/New_York", "0 9 * * *", "2061-03-12T00:00:00Z", "2061-03-12T09:00:00-05:00",
         "2061-03-13T09:00:00-04:00"},
        {"Asia/Kathmandu", "0 */6 * * *", "2027-01-01T00:00:00Z", "2027-01-01T06:00:00+05:45"},
    };
    for (size_t i = 0; i < COUNT(cases); i++) {
        AUTO(json_t) zone = zone_load(cases[i][0]);
        Cron cron;
        assert_non_null(zone);
        assert_null(cron_parse(cases[i][1], &cron));
        int64_t time = time_of(cases[i][2]);
        for (size_t tick = 3; tick < COUNT(cases[i]) && cases[i][tick]; tick++) {
            time = cron_next(&cron, zone, time);
            assert_string_equal(zone_text(zone, time).text, cases[i][tick]);
        }
    }
}

static void faults_are_named(void **state) {
    static const char *const cases[][2] = {
        {"", "five"},
        {"* * * * * *", "five"},
        {"@reboot", "five"},
        {"60 * * * *", "minute"},
        {"*/0 * * * *", "minute"},
        {"1, * * * *", "minute"},
        {"* 5-1 * * *", "hour"},
        {"* * 0 * *", "of the month"},
        {"* * * x *", "bad month"},
        {"* * * * 8", "week"},
        {"0 0 30 2 *", "never"},
        {"99999999999999999999 * * * *", "minute"},
    };
    for (size_t i = 0; i < COUNT(cases); i++)
        assert_non_null(strstr(cron_parse(cases[i][0], &(Cron){0}) ?: "", cases[i][1]));
    assert_null(zone_load("Mars/Olympus"));
    assert_null(zone_load("Europe"));
    assert_null(zone_load("../zoneinfo/UTC"));
}

static uint64_t seed = 20270328;

static int pick(int min, int max) {
    return min + (int)random_below(&seed, (size_t)(max - min) + 1);
}

/* Writes a random field, and marks what it stands for. Returns whether it starts with a star. */
static bool add_field(Buf *text, int min, int max, int star_percent, bool *wanted) {
    bool star = pick(1, 100) <= star_percent;
    for (int parts = star ? 1 : pick(1, 3); parts--;) {
        int first = star ? min : pick(min, max), last = star ? max : pick(first, max);
        int step = pick(0, 2) ? 1 : pick(1, 7);
        if (star)
            buf_printf(text, "*/%d", step);
        else
            buf_printf(text, "%d-%d/%d", first, last, step);
        buf_puts(text, parts ? "," : " ");
        for (int value = first; value <= last; value += step)
            wanted[value] = true;
    }
    return star;
}

typedef struct {
    bool fields[5][60], either_day;
} Wanted;

static bool is_wanted(const Wanted *wanted, time_t local) {
    struct tm at;
    gmtime_r(&local, &at);
    bool day = wanted->fields[2][at.tm_mday], weekday = wanted->fields[4][at.tm_wday];
    return wanted->fields[0][at.tm_min] && wanted->fields[1][at.tm_hour] &&
           wanted->fields[3][at.tm_mon + 1] && (wanted->either_day ? day || weekday : day && weekday);
}

/* Against a clock that is watched minute by minute, with the C library's own idea of the zone. */
static int compare_with_watching(const json_t *zone, time_t start) {
    AUTO_BUF text = {0};
    Wanted wanted = {0};
    add_field(&text, 0, 59, 30, wanted.fields[0]);
    add_field(&text, 0, 23, 40, wanted.fields[1]);
    bool any_day = add_field(&text, 1, 31, 70, wanted.fields[2]);
    add_field(&text, 1, 12, 90, wanted.fields[3]);
    wanted.either_day = !add_field(&text, 0, 6, 70, wanted.fields[4]) && !any_day;
    Cron cron;
    if (cron_parse(text.data, &cron))
        return 0;
    bool hourly = !memchr(wanted.fields[1], false, 24);
    int ticks = 0;
    int64_t next = cron_next(&cron, zone, start), highest = start + zone_offset(zone, start);
    for (time_t time = start + MINUTE; time < start + (time_t)2 * DAY; time += MINUTE) {
        struct tm parts;
        time_t local = time + localtime_r(&time, &parts)->tm_gmtoff;
        bool due = hourly && is_wanted(&wanted, local);
        while (!hourly && highest < local)
            due = is_wanted(&wanted, highest += MINUTE) || due;
        if (due != (next == time))
            fail_msg("\"%s\" at %s", text.data, zone_text(zone, time).text);
        ticks += due;
        if (due || !pick(0, 200)) /* as after a restart */
            next = cron_next(&cron, zone, time + pick(0, 59));
    }
    return ticks;
}

static void random_expressions_tick_when_a_watched_clock_says(void **state) {
    static const char *const names[] = {"Europe/Berlin", "America/Santiago", "Australia/Lord_Howe",
                                        "Africa/Casablanca"};
    int ticks = 0;
    for (size_t i = 0; i < COUNT(names); i++) {
        AUTO(json_t) zone = zone_load(names[i]);
        const json_t *offsets = jget(zone, "offsets");
        setenv("TZ", names[i], true);
        tzset();
        for (int round = 0; round < 30 && json_array_size(offsets) > 1; round++) {
            const json_t *change =
                json_array_get(offsets, (size_t)pick(1, (int)json_array_size(offsets) - 1));
            ticks += compare_with_watching(zone, json_integer_value(json_array_get(change, 0)) - DAY);
        }
    }
    assert_true(ticks > 1000);
}

UNIT_MAIN(TEST(ticks_across_clock_changes), TEST(faults_are_named),
          TEST(random_expressions_tick_when_a_watched_clock_says))
