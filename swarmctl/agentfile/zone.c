#include "swarmctl/agentfile/zone.h"

#include <dirent.h>
#include <time.h>

#include "lib/base/file.h"

/* 2025 to 2100: fixed, so that a spec is the same from day to day. No zone changes twice within one step. */
static const time_t first_time = 1735689600, last_time = 4102444800, step = (time_t)3 * 24 * 3600;

/* The entry of `folder` with this name, whatever its case; or NULL. The caller frees the path. */
static char *entry_named(const char *folder, const char *name) {
    DIR *entries = opendir(folder);
    char *path = NULL;
    for (const struct dirent *entry; entries && !path && (entry = readdir(entries));)
        if (*name != '.' && !strcasecmp(entry->d_name, name))
            path = path_join(folder, entry->d_name);
    if (entries)
        closedir(entries);
    return path;
}

static char *zone_file(const char *name) {
    AUTO(char) copy = xstrdup(name);
    AUTO(char) path = xstrdup(getenv("TZDIR") ?: "/usr/share/zoneinfo");
    for (char *rest = copy, *part; path && (part = strsep(&rest, "/"));) {
        AUTO(char) folder = MOVE(path);
        path = entry_named(folder, part);
    }
    AUTO_BUF data = {0};
    AUTO(Error) err = path ? file_read(path, MIB, &data) : NULL;
    return !err && text_after(buf_text(&data), "TZif") ? MOVE(path) : NULL;
}

static long offset_at(time_t time) {
    struct tm parts;
    return localtime_r(&time, &parts)->tm_gmtoff;
}

static time_t change_between(time_t before, time_t after) {
    for (long offset = offset_at(before); after - before > 1;) {
        time_t middle = before + (after - before) / 2;
        *(offset_at(middle) == offset ? &before : &after) = middle;
    }
    return after;
}

static json_t *offsets_of_local_time(void) {
    long offset = offset_at(first_time);
    json_t *offsets = json_pack("[[I I]]", (json_int_t)first_time, (json_int_t)offset);
    for (time_t time = first_time + step; time < last_time; time += step) {
        if (offset_at(time) == offset)
            continue;
        offset = offset_at(time);
        json_array_append_new(
            offsets, json_pack("[I I]", (json_int_t)change_between(time - step, time), (json_int_t)offset));
    }
    return offsets;
}

static void use_zone(const char *zone) {
    if (zone)
        setenv("TZ", zone, true);
    else
        unsetenv("TZ");
    tzset();
}

json_t *zone_load(const char *name) {
    if (!strcasecmp(name, "UTC"))
        return json_pack("{ss}", "name", "UTC");
    AUTO(char) path = zone_file(name);
    if (!path)
        return NULL;
    AUTO(char) own = xstrdup(getenv("TZ"));
    use_zone(path);
    json_t *zone = json_pack("{ss so}", "name", name, "offsets", offsets_of_local_time());
    use_zone(own);
    return zone;
}
