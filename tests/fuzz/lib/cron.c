// Dictionary: lib/spec/cron.c
#include "lib/spec/cron.h"
#include "tests/fuzz/fuzz.h"

enum { SPRING = 1806195600, AUTUMN = 1824944400, HOUR = 3600 };

void fuzz(const char *text, size_t length) {
    Cron cron;
    if (cron_parse(text, &cron))
        return;
    AUTO(json_t) zone =
        json_pack("{s:[[i, i], [i, i], [i, i]]}", "offsets", 0, HOUR, SPRING, 2 * HOUR, AUTUMN, HOUR);
    int64_t after = (length % 2 ? SPRING : AUTUMN) - (int64_t)length, tick = cron_next(&cron, zone, after);
    REQUIRE(tick > after && tick % 60 == 0);
    REQUIRE(cron_next(&cron, zone, tick - 1) == tick);
    REQUIRE(cron_next(&cron, zone, tick) > tick);
}
