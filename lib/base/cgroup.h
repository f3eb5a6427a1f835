/* The memory controller of cgroups, in version 1 or 2. */
#pragma once

#include "lib/base/base.h"

/* The names of one version's files, and of the lines of memory.stat that count cached files. */
typedef struct {
    const char *mark; /* what precedes the group's path in /proc/PID/cgroup */
    const char *mount, *limit, *usage, *inactive_cache, *active_cache;
    const char *events; /* has the line oom_kill */
    /* The kernel's cache of file names and inodes is a line of memory.stat in version 2. Version 1 has only
     * a file with all of the kernel's memory, of which the rest is little. */
    const char *kernel_cache, *kernel_usage;
} CgroupVersion;

/* The folder of the group of a process, whose folder in /proc is `process`; or NULL. Inside a container it
 * may not exist, as `mount` is then the group itself. The caller frees it. */
MUST_USE char *cgroup_find(const char *process, const CgroupVersion **version);
/* How many processes of this process's group the kernel has killed for lack of memory. */
int64_t cgroup_oom_kills(void);
/* The number after `key` in the text of memory.stat, or 0. */
int64_t cgroup_stat(const char *text, const char *key);
