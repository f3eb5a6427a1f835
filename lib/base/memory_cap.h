/* How close this process is to running out of memory. Its cap is that of its cgroup, which it shares with
 * whatever else runs there, or a limit on its own memory; whichever has less room counts. Only the loop's
 * thread calls these. Without a cap they cost nothing, and everything fits. */
#pragma once

#include "lib/base/base.h"

/* The code of a refusal that may pass. */
#define OUT_OF_MEMORY "out_of_memory"

/* Who asks for memory. Each leaves a reserve for those after it. */
typedef enum {
    MEMORY_FOR_NEW_WORK,
    MEMORY_FOR_ACCEPTED_WORK,
    MEMORY_FOR_LAST_WORK, /* the one job that goes on while all others wait */
} MemoryPurpose;

typedef struct {
    int64_t cap, used;
} MemoryUse;

/* Finds the cgroups that limit the process. `root` is "" but for a test, which has its own /proc and /sys. */
void memory_watch_cgroups(const char *root);
/* 0 for no limit. */
void memory_set_own_limit(int64_t bytes);
/* `callback` drops caches. It runs inside memory_fits() when memory is short, and may be NULL. */
void memory_on_pressure(Callback *callback, void *user);

bool memory_is_capped(void);
/* At most a few milliseconds old. Zeroed if there is no cap. */
MemoryUse memory_use(void);
/* Whether `purpose` may have this many more bytes. */
bool memory_fits(MemoryPurpose purpose, int64_t bytes);

/* Counts bytes that are about to be allocated, until a measurement shows them. */
void memory_expect(int64_t bytes);
/* Counts bytes that will be allocated later. `*held` starts at 0, and is set to `bytes`; end with 0. */
void memory_hold(int64_t *held, int64_t bytes);

/* For a buffer that grows from `before` to `after` bytes with what a peer sends, and will be parsed: fails
 * with memory_refusal() if going on would have the process killed. */
MUST_USE Error *memory_check_growth(const char *what, size_t before, size_t after);

/* The refusal of `what`, such as "this message", which needs `bytes`. It is ERR_TOO_LARGE if it could never
 * fit, and otherwise ERR_UNAVAILABLE with the code OUT_OF_MEMORY. */
MAKES_ERROR Error *memory_refusal(const char *what, int64_t bytes);
/* How many there were of the latter, since the last minute that had none. */
int64_t memory_recent_refusals(void);
/* Gives free pages back to the system. */
void memory_trim(void);
/* That leaves out the end of each other thread's arena. The thread calls the first of these, and the loop
 * gives the result to the second, which takes it. The thread may have ended by then. */
MUST_USE void *memory_thread_arena(void);
void memory_trim_arena(void *arena);
