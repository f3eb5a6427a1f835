/* Memory is measured, not accounted for, so that tools, libraries and the allocator's slack all count. A
 * measurement is reused for SAMPLE_MS, and what was granted since is added to it. Cached files and file names
 * do not count, as the kernel drops them before it kills anything. The files stay open, so that this still
 * works when descriptors have run out. */
#include "lib/base/memory_cap.h"

#include <fcntl.h>
#include <malloc.h>

#include "lib/base/cgroup.h"
#include "lib/base/file.h"
#include "lib/base/log.h"

enum { SAMPLE_MS = 10, RECLAIM_MS = 200, REFUSAL_SHOWN_MS = 60000, MAX_GROUPS = 8, STAT_BYTES = 4096 };
/* Version 1 writes "no limit" as a huge number. */
#define LARGEST_LIMIT ((int64_t)1 << 60)
#define LEAST_RESERVE ((int64_t)(12 * MIB))
#define MOST_RESERVE ((int64_t)(128 * MIB))
/* What an idle daemon may hold, so that no wait makes room for it. */
#define IDLE_BYTES ((int64_t)(8 * MIB))

typedef struct {
    int limit, usage, stat, kernel_usage;
} GroupFiles;

static struct {
    const CgroupVersion *version;
    GroupFiles groups[MAX_GROUPS]; /* its own and those above it, if they have a limit */
    size_t group_count;
    int64_t own_limit;
    int statm;

    MemoryUse sample;
    uint64_t sampled_ms, reclaimed_ms, refused_ms;
    int64_t expected, held, refusals;
    Callback *on_pressure;
    void *user;
} memory = {.statm = -1};

static const char *read_text(int fd, char *text, size_t size) {
    ssize_t length = pread(fd, text, size - 1, 0);
    text[MAX(length, 0)] = '\0';
    return text;
}

static int64_t read_number(int fd) {
    char text[32];
    int64_t number = strtoll(read_text(fd, text, sizeof text), NULL, 10);
    return number < LARGEST_LIMIT ? number : 0;
}

static int open_in(const char *root, const char *folder, const char *name) {
    AUTO(char) path = xformat("%s%s/%s", root, folder, name);
    return open(path, O_RDONLY | O_CLOEXEC);
}

static void close_group(GroupFiles *group) {
    fd_close(&group->limit);
    fd_close(&group->usage);
    fd_close(&group->stat);
    fd_close(&group->kernel_usage);
}

static void watch_group(const char *root, const char *folder) {
    const CgroupVersion *version = memory.version;
    GroupFiles group = {open_in(root, folder, version->limit), open_in(root, folder, version->usage),
                        open_in(root, folder, "memory.stat"),
                        version->kernel_usage ? open_in(root, folder, version->kernel_usage) : -1};
    if (read_number(group.limit) > 0 && group.usage >= 0 && group.stat >= 0 &&
        memory.group_count < MAX_GROUPS)
        memory.groups[memory.group_count++] = group;
    else
        close_group(&group);
}

void memory_watch_cgroups(const char *root) {
    while (memory.group_count)
        close_group(&memory.groups[--memory.group_count]);
    memory.sampled_ms = 0;
    AUTO(char) process = xformat("%s/proc/self", root);
    AUTO(char) folder = cgroup_find(process, &memory.version);
    for (; folder && path_is_within(folder, memory.version->mount); *strrchr(folder, '/') = '\0')
        watch_group(root, folder);
}

void memory_set_own_limit(int64_t bytes) {
    if (bytes && memory.statm < 0)
        memory.statm = open_in("", "/proc/self", "statm");
    memory.own_limit = bytes;
    memory.sampled_ms = 0;
}

void memory_on_pressure(Callback *callback, void *user) {
    memory.on_pressure = callback;
    memory.user = user;
}

bool memory_is_capped(void) {
    return memory.own_limit || memory.group_count;
}

static MemoryUse measure_group(const GroupFiles *group) {
    char text[STAT_BYTES];
    read_text(group->stat, text, sizeof text);
    const CgroupVersion *version = memory.version;
    int64_t cache = cgroup_stat(text, version->inactive_cache) + cgroup_stat(text, version->active_cache);
    cache +=
        version->kernel_cache ? cgroup_stat(text, version->kernel_cache) : read_number(group->kernel_usage);
    return (MemoryUse){read_number(group->limit), MAX(read_number(group->usage) - cache, 0)};
}

#ifdef SANITIZED
/* Most of what is resident then belongs to the sanitizer. */
size_t __sanitizer_get_current_allocated_bytes(void);

static int64_t own_bytes(void) {
    return (int64_t)__sanitizer_get_current_allocated_bytes();
}
#else
static int64_t own_bytes(void) {
    char text[128], *rest = NULL;
    strtoll(read_text(memory.statm, text, sizeof text), &rest, 10);
    int64_t resident = strtoll(rest, &rest, 10), of_files = strtoll(rest, NULL, 10);
    return (resident - of_files) * getpagesize();
}
#endif

static MemoryUse measure(void) {
    MemoryUse tightest = {memory.own_limit, memory.own_limit ? own_bytes() : 0};
    for (size_t i = 0; i < memory.group_count; i++) {
        MemoryUse use = measure_group(&memory.groups[i]);
        if (use.cap && (!tightest.cap || use.cap - use.used < tightest.cap - tightest.used))
            tightest = use;
    }
    return tightest;
}

/* What `purpose` must leave free. Even the last job leaves some, for the program's own code. */
static int64_t reserve_for(MemoryPurpose purpose) {
    int64_t cap = memory.sample.cap;
    int64_t reserve = MIN(MIN(MAX(cap / 5, LEAST_RESERVE), MOST_RESERVE), cap / 3);
    static const int quarters[] = {
        [MEMORY_FOR_NEW_WORK] = 6, [MEMORY_FOR_ACCEPTED_WORK] = 4, [MEMORY_FOR_LAST_WORK] = 1};
    return reserve / 4 * quarters[purpose];
}

static int64_t room_in_sample(MemoryPurpose purpose) {
    if (!memory.sample.cap)
        return LARGEST_LIMIT;
    return memory.sample.cap - memory.sample.used - memory.expected - memory.held - reserve_for(purpose);
}

void memory_trim(void) {
    json_release_spares();
    malloc_trim(0);
}

/* glibc shrinks an arena only when a block of 64 KiB or more is freed in it, and only if its free end is past
 * a threshold. So the arena is named by such a block. */
void *memory_thread_arena(void) {
    return xmalloc(64 * KIB);
}

/* Setting any of these stops glibc from raising its thresholds by itself, so they are left where blocks the
 * size of a long prompt are reused, and not mapped anew for each turn. */
void memory_trim_arena(void *arena) {
    enum { MMAP_BYTES = 4 * MIB, TRIM_BYTES = 2 * MMAP_BYTES, PAD_BYTES = 128 * KIB };
    json_release_spares(); /* some may be from that arena */
    mallopt(M_TRIM_THRESHOLD, 0);
    mallopt(M_TOP_PAD, 0);
    free(arena);
    mallopt(M_TOP_PAD, PAD_BYTES);
    mallopt(M_TRIM_THRESHOLD, TRIM_BYTES);
    mallopt(M_MMAP_THRESHOLD, MMAP_BYTES);
}

static void reclaim(void) {
    uint64_t now_ms = clock_monotonic_ms();
    if (now_ms - memory.reclaimed_ms < RECLAIM_MS)
        return;
    memory.reclaimed_ms = now_ms;
    if (memory.on_pressure)
        memory.on_pressure(memory.user);
    memory_trim();
    memory.sample = measure();
}

MemoryUse memory_use(void) {
    if (!memory_is_capped())
        return memory.sample = (MemoryUse){0};
    uint64_t now_ms = clock_monotonic_ms();
    if (now_ms - memory.sampled_ms >= SAMPLE_MS) {
        memory.sampled_ms = now_ms;
        memory.expected = 0;
        memory.sample = measure();
    }
    return memory.sample;
}

bool memory_fits(MemoryPurpose purpose, int64_t bytes) {
    memory_use();
    if (bytes > room_in_sample(purpose))
        reclaim();
    return bytes <= room_in_sample(purpose);
}

void memory_expect(int64_t bytes) {
    memory.expected += memory.sample.cap ? bytes : 0;
}

void memory_hold(int64_t *held, int64_t bytes) {
    if (*held - bytes > (int64_t)MIB) /* it may have been allocated since the last measurement */
        memory.sampled_ms = 0;
    memory.held += bytes - *held;
    *held = bytes;
}

static bool has_refused_lately(void) {
    return memory.refusals && clock_monotonic_ms() - memory.refused_ms < REFUSAL_SHOWN_MS;
}

Error *memory_refusal(const char *what, int64_t bytes) {
    int64_t cap = memory.sample.cap;
    if (bytes > cap - reserve_for(MEMORY_FOR_ACCEPTED_WORK) - MIN(IDLE_BYTES, cap / 4))
        return error_remedy(error_new(ERR_TOO_LARGE, "%s would take %s of memory, and the cap is %s", what,
                                      size_text((uint64_t)bytes).text, size_text((uint64_t)cap).text),
                            "send less, or raise runtime.resources.memory");
    Error *err = error_new(ERR_UNAVAILABLE, "out of memory: there is no room for %s now, under the cap of %s",
                           what, size_text((uint64_t)cap).text);
    if (!has_refused_lately()) {
        log_warn(NULL, "%s", err->message);
        memory.refusals = 0;
    }
    memory.refusals++;
    memory.refused_ms = clock_monotonic_ms();
    return error_remedy(error_code(err, OUT_OF_MEMORY), "try again soon, or raise runtime.resources.memory");
}

Error *memory_check_growth(const char *what, size_t before, size_t after) {
    enum { STEP_BYTES = 256 * KIB, COPIES = 2 };
    if (before / STEP_BYTES == after / STEP_BYTES ||
        memory_fits(MEMORY_FOR_LAST_WORK, COPIES * (int64_t)after))
        return NULL;
    return memory_refusal(what, (1 + COPIES) * (int64_t)after);
}

int64_t memory_recent_refusals(void) {
    return has_refused_lately() ? memory.refusals : 0;
}
