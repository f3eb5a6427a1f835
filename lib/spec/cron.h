/* Cron expressions in a time zone. Times are Unix seconds.
 *
 * A zone is {name, offsets: [[from, seconds east of UTC]]}, in order, and NULL is UTC. swarmctl makes it from
 * the host's tzdata, so that an agent's image needs none. */
#pragma once

#include "lib/base/base.h"

/* A bit for each value that matches. */
typedef struct {
    uint64_t minutes, hours, days, months, weekdays;
    bool either_day; /* both day fields are restricted, so one that matches is enough */
} Cron;

/* Five fields, or a name such as @daily. Says what is wrong, as the end of a sentence, or gives NULL. */
MUST_USE const char *cron_parse(const char *text, Cron *out);

/* The first tick later than `after`. A time that the zone skips ticks as the clocks change, and one that it
 * repeats ticks only the first time; but an expression for every hour keeps to real time. */
int64_t cron_next(const Cron *cron, const json_t *zone, int64_t after);

/* For a row's `.check`. */
MUST_USE Error *zone_check(const json_t *zone);
int64_t zone_offset(const json_t *zone, int64_t time);
/* When the zone's clocks first show `local`, or pass it. */
int64_t zone_time_of(const json_t *zone, int64_t local);
/* RFC 3339, with the zone's offset. */
ShortText zone_text(const json_t *zone, int64_t time);
