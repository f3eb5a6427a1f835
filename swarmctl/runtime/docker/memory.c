/* A container's memory, as `docker stats` counts it: what its cgroup is charged, less the cache that it could
 * drop. The engine takes up to a second to sample that, so it is asked only if the cgroup is out of sight. */
#include "lib/base/file.h"
#include "swarmctl/runtime/docker/docker.h"
#include "swarmctl/runtime/engine/engine.h"

static const struct {
    const char *mark; /* what precedes the path in /proc/PID/cgroup */
    const char *root, *usage, *cache;
} versions[] = {
    {":memory:", "/sys/fs/cgroup/memory", "memory.usage_in_bytes", "\ntotal_inactive_file "},
    {"0::", "/sys/fs/cgroup", "memory.current", "\ninactive_file "},
};

/* What follows `mark` in a file, to the end of its line, or NULL. The caller frees it. */
static char *read_after(const char *folder, const char *name, const char *mark) {
    AUTO(char) path = path_join(folder, name);
    AUTO_BUF text = {0};
    error_free(file_read(path, MIB, &text));
    const char *found = text.length ? strstr(text.data, mark) : NULL;
    return found ? xstrndup(found + strlen(mark), strcspn(found + strlen(mark), "\n")) : NULL;
}

static json_t *read_cgroup(const char *id, int64_t pid) {
    AUTO(char) process = xformat("/proc/%lld", (long long)pid);
    bool has_group = false;
    for (size_t i = 0; i < COUNT(versions); i++) {
        AUTO(char) group = read_after(process, "cgroup", versions[i].mark);
        if (!group || !strstr(group, id))
            continue;
        has_group = true;
        AUTO(char) folder = xformat("%s%s", versions[i].root, group);
        AUTO(char) usage = read_after(folder, versions[i].usage, "");
        AUTO(char) cache = read_after(folder, "memory.stat", versions[i].cache);
        if (usage && cache)
            return json_integer(MAX(strtoll(usage, NULL, 10) - strtoll(cache, NULL, 10), 0));
    }
    /* Under a rootless engine it may have no cgroup, and the engine would report the whole session's. */
    AUTO(char) its_mount = read_after(process, "mountinfo", id);
    return its_mount && !has_group ? json_null() : NULL;
}

typedef struct {
    Sequence sequence;
    const char *id;
} Sample;

static Op *ask_engine(void *self) {
    return engine_start(ENGINE_GET, NEXT_ANYWAY(self), "/containers/%s/stats?stream=0&one-shot=1",
                        ((Sample *)self)->id);
}

static Op *give_usage(void *self) {
    const json_t *memory = jget(((Sample *)self)->sequence.last, "memory_stats"),
                 *parts = jget(memory, "stats");
    int64_t bytes =
        jint(memory, "usage") - jint_or(parts, "total_inactive_file", jint(parts, "inactive_file"));
    return sequence_end(self, NULL, bytes > 0 ? json_integer(bytes) : NULL);
}

Op *docker_memory_start(const char *id, int64_t pid, Then then) {
    static Step *const steps[] = {ask_engine, give_usage, NULL};
    json_t *bytes = pid ? read_cgroup(id, pid) : json_null();
    if (bytes)
        return op_return(NULL, bytes, then);
    Sample *sample = sequence_new(sizeof *sample, NULL, then);
    sample->id = id;
    return sequence_run(sample, steps);
}
