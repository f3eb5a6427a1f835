/* A container's memory, as `docker stats` counts it: what its cgroup is charged, less the cache that it could
 * drop. The engine takes up to a second to sample that, so it is asked only if the cgroup is out of sight. */
#include "lib/base/cgroup.h"
#include "lib/base/file.h"
#include "swarmctl/runtime/docker/docker.h"
#include "swarmctl/runtime/engine/engine.h"

static Buf read_in(const char *folder, const char *name) {
    AUTO(char) path = path_join(folder, name);
    Buf text = {0};
    error_free(file_read(path, MIB, &text));
    return text;
}

static json_t *read_cgroup(const char *id, int64_t pid) {
    AUTO(char) process = xformat("/proc/%lld", (long long)pid);
    const CgroupVersion *version = NULL;
    AUTO(char) folder = cgroup_find(process, &version);
    if (!folder || !strstr(folder, id)) {
        /* Under a rootless engine it may have no cgroup, and the engine would report the whole session's. */
        AUTO_BUF mounts = read_in(process, "mountinfo");
        return strstr(buf_text(&mounts), id) ? json_null() : NULL;
    }
    AUTO_BUF usage = read_in(folder, version->usage);
    AUTO_BUF stat = read_in(folder, "memory.stat");
    if (!usage.length || !stat.length)
        return NULL;
    return json_integer(
        MAX(strtoll(usage.data, NULL, 10) - cgroup_stat(stat.data, version->inactive_cache), 0));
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
