#include "agentd/toolhost/restart_delay.h"

#include <fcntl.h>
#include <sys/stat.h>

#include "lib/base/base.h"

/* After that many, the engine's next wait would be 3.2 seconds. */
enum { MAX_QUICK_EXITS = 5, STEADY_MS = 10200 };

/* The count is the file's size. */
uint64_t restart_delay_ms(const char *socket_path, uint64_t uptime_ms) {
    AUTO(char) path = xformat("%s.exits", socket_path);
    AUTO_FD fd = open(path, O_WRONLY | O_CREAT | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC, 0600);
    struct stat found = {0};
    fstat(fd, &found);
    bool is_quick = uptime_ms < STEADY_MS, waits = is_quick && found.st_size >= MAX_QUICK_EXITS;
    if (ftruncate(fd, is_quick && !waits ? found.st_size + 1 : 1) < 0)
        return 0;
    return waits ? STEADY_MS - uptime_ms : 0;
}
