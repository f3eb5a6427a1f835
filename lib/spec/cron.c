#include "lib/spec/cron.h"

#include <ctype.h>
#include <stdio.h>
#include <time.h>

enum { MINUTE = 60, HOUR = 60 * MINUTE, DAY = 24 * HOUR, EVERY_HOUR = (1 << 24) - 1 };
static const int64_t forever = INT64_MAX / 2;

typedef struct {
    long min, max;
    const char *names; /* three letters for each value from `min` */
    const char *fault;
} Range;

static const Range ranges[] = {
    {0, 59, "", "has a bad minute: use 0 to 59, with *, lists, ranges and steps"},
    {0, 23, "", "has a bad hour: use 0 to 23, with *, lists, ranges and steps"},
    {1, 31, "", "has a bad day of the month: use 1 to 31, with *, lists, ranges and steps"},
    {1, 12, "janfebmaraprmayjunjulaugsepoctnovdec", "has a bad month: use 1 to 12, or jan to dec"},
    {0, 7, "sunmontuewedthufrisat", "has a bad day of the week: use 0 to 7, or sun to sat"},
};

static const char *const nicknames[][2] = {
    {"@hourly", "0 * * * *"},  {"@daily", "0 0 * * *"},  {"@midnight", "0 0 * * *"}, {"@weekly", "0 0 * * 0"},
    {"@monthly", "0 0 1 * *"}, {"@yearly", "0 0 1 1 *"}, {"@annually", "0 0 1 1 *"},
};

/* -1 if there is none at `*at`. */
static long read_value(char **at, const Range *range) {
    for (size_t i = 0; range->names[3 * i]; i++)
        if (!strncasecmp(*at, range->names + 3 * i, 3)) {
            *at += 3;
            return range->min + (long)i;
        }
    return isdigit((unsigned char)**at) ? strtol(*at, at, 10) : -1;
}

static bool skip(char **at, char expected) {
    return **at == expected && ++*at;
}

static bool read_field(char *at, const Range *range, uint64_t *bits) {
    do {
        long first = range->min, last = range->max, step = 1;
        if (!skip(&at, '*') && !skip(&at, '?')) {
            first = read_value(&at, range);
            last = skip(&at, '-') ? read_value(&at, range) : *at == '/' ? range->max : first;
        }
        if (range->max == 7 && first > 0 && last == 0)
            last = 7; /* fri-sun */
        if (skip(&at, '/'))
            step = read_value(&at, &ranges[0]);
        if (first < MAX(range->min, 0) || last > range->max || first > last || step < 1 ||
            step > range->max + 1)
            return false;
        for (long value = first; value <= last; value += step)
            *bits |= (uint64_t)1 << value;
    } while (skip(&at, ','));
    return !*at;
}

static bool has(uint64_t bits, int64_t value) {
    return bits >> value & 1;
}

static bool has_a_date(const Cron *cron) {
    static const int lengths[] = {0, 31, 29, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31};
    for (int month = 1; month <= 12; month++)
        if (has(cron->months, month) && __builtin_ctzll(cron->days) <= lengths[month])
            return true;
    return cron->either_day;
}

const char *cron_parse(const char *text, Cron *out) {
    static const char spaces[] = " \t\r\n", five_fields[] = "must have five fields, such as \"0 9 * * 1-5\"";
    AUTO(char) copy = xstrdup(text);
    char *words[COUNT(ranges) + 1], *rest;
    size_t count = 0;
    while (count < COUNT(words) && (words[count] = strtok_r(count ? NULL : copy, spaces, &rest)))
        count++;
    for (size_t i = 0; count == 1 && i < COUNT(nicknames); i++)
        if (!strcasecmp(words[0], nicknames[i][0]))
            return cron_parse(nicknames[i][1], out);
    if (count != COUNT(ranges))
        return five_fields;
    Cron cron = {.either_day = !strchr("*?", *words[2]) && !strchr("*?", *words[4])};
    uint64_t *fields[] = {&cron.minutes, &cron.hours, &cron.days, &cron.months, &cron.weekdays};
    for (size_t i = 0; i < COUNT(ranges); i++)
        if (!read_field(words[i], &ranges[i], fields[i]))
            return ranges[i].fault;
    cron.weekdays |= cron.weekdays >> 7;
    if (!has_a_date(&cron))
        return "names a date that never comes";
    *out = cron;
    return NULL;
}

static bool matches_day(const Cron *cron, time_t local) {
    struct tm date;
    gmtime_r(&local, &date);
    bool by_number = has(cron->days, date.tm_mday), by_name = has(cron->weekdays, date.tm_wday);
    return has(cron->months, date.tm_mon + 1) &&
           (cron->either_day ? by_number || by_name : by_number && by_name);
}

/* The first local time in [from, until) that matches, else one past that. */
static int64_t first_match(const Cron *cron, int64_t from, int64_t until) {
    int64_t local = (from + MINUTE - 1) / MINUTE * MINUTE;
    while (local < until) {
        int64_t step = !matches_day(cron, local)                    ? DAY
                       : !has(cron->hours, local % DAY / HOUR)      ? HOUR
                       : !has(cron->minutes, local % HOUR / MINUTE) ? MINUTE
                                                                    : 0;
        if (!step)
            break;
        local += step - local % step;
    }
    return local;
}

/* A stretch of time with one offset. */
typedef struct {
    size_t index;
    int64_t start, end, offset, offset_before;
} Span;

static int64_t cell(const json_t *zone, size_t row, size_t column) {
    return json_integer_value(json_array_get(json_array_get(jget(zone, "offsets"), row), column));
}

static Span span_number(const json_t *zone, size_t index) {
    bool is_last = index + 1 >= json_array_size(jget(zone, "offsets"));
    return (Span){index, index ? cell(zone, index, 0) : -forever,
                  is_last ? forever : cell(zone, index + 1, 0), cell(zone, index, 1),
                  cell(zone, index ? index - 1 : 0, 1)};
}

static Span span_at(const json_t *zone, int64_t time) {
    Span span = span_number(zone, 0);
    while (span.end <= time)
        span = span_number(zone, span.index + 1);
    return span;
}

int64_t cron_next(const Cron *cron, const json_t *zone, int64_t after) {
    for (Span span = span_at(zone, after);; span = span_number(zone, span.index + 1)) {
        /* Starting from the earlier offset includes an hour that is skipped, and leaves out a repeated one.
         */
        int64_t from = span.start + (cron->hours == EVERY_HOUR ? span.offset : span.offset_before);
        if (after >= span.start)
            from = MAX(from, after + 1 + span.offset);
        int64_t local = first_match(cron, from, span.end + span.offset);
        if (local < span.end + span.offset)
            return MAX(local - span.offset, span.start);
    }
}

static bool is_integer_within(const json_t *json, int64_t bound) {
    return json_is_integer(json) && json_integer_value(json) >= -bound && json_integer_value(json) <= bound;
}

/* The bounds keep this file's sums from overflowing. */
Error *zone_check(const json_t *zone) {
    const json_t *offsets = jget(zone, "offsets");
    bool fits = json_is_object(zone) && (!offsets || json_is_array(offsets));
    EACH_ITEM(offsets, change)
        fits = fits && is_integer_within(json_array_get(change, 0), INT64_C(1) << 40) &&
               is_integer_within(json_array_get(change, 1), INT64_C(7) * 86400);
    return fits ? NULL : error_new(ERR_INVALID, "must be {name, offsets?: [[from, seconds]]}");
}

int64_t zone_offset(const json_t *zone, int64_t time) {
    return span_at(zone, time).offset;
}

int64_t zone_time_of(const json_t *zone, int64_t local) {
    Span span = span_number(zone, 0);
    while (span.end + span.offset <= local)
        span = span_number(zone, span.index + 1);
    return MAX(local - span.offset, span.start);
}

ShortText zone_text(const json_t *zone, int64_t time) {
    int64_t offset = zone_offset(zone, time);
    struct tm parts;
    gmtime_r(&(time_t){time + offset}, &parts);
    ShortText out;
    size_t length = strftime(out.text, sizeof out.text, "%Y-%m-%dT%H:%M:%S", &parts);
    snprintf(out.text + length, sizeof out.text - length, "%c%02d:%02d", offset < 0 ? '-' : '+',
             (int)(llabs(offset) / HOUR), (int)(llabs(offset) % HOUR / MINUTE));
    return out;
}
