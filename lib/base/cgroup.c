#include "lib/base/cgroup.h"

#include "lib/base/file.h"

/* A machine with both has the memory controller in version 1. */
static const CgroupVersion versions[] = {
    {":memory:", "/sys/fs/cgroup/memory", "memory.limit_in_bytes", "memory.usage_in_bytes",
     "\ntotal_inactive_file ", "\ntotal_active_file ", "memory.oom_control", NULL,
     "memory.kmem.usage_in_bytes"},
    {"0::", "/sys/fs/cgroup", "memory.max", "memory.current", "\ninactive_file ", "\nactive_file ",
     "memory.events", "\nslab_reclaimable ", NULL},
};

char *cgroup_find(const char *process, const CgroupVersion **version) {
    AUTO(char) path = path_join(process, "cgroup");
    AUTO_BUF text = {0};
    error_free(file_read(path, MIB, &text));
    for (size_t i = 0; i < COUNT(versions); i++) {
        const char *line = strstr(buf_text(&text), versions[i].mark);
        if (!line)
            continue;
        const char *group = line + strlen(versions[i].mark);
        int length = (int)strcspn(group, "\n");
        *version = &versions[i];
        return xformat("%s%.*s", versions[i].mount, length > 1 ? length : 0, group);
    }
    return NULL;
}

int64_t cgroup_oom_kills(void) {
    const CgroupVersion *version = NULL;
    AUTO(char) folder = cgroup_find("/proc/self", &version);
    if (!folder)
        return 0;
    AUTO(char) path = path_join(access(folder, F_OK) == 0 ? folder : version->mount, version->events);
    AUTO_BUF text = {0};
    error_free(file_read(path, MIB, &text));
    return cgroup_stat(buf_text(&text), "\noom_kill ");
}

int64_t cgroup_stat(const char *text, const char *key) {
    const char *line = strstr(text, key);
    return line ? strtoll(line + strlen(key), NULL, 10) : 0;
}
