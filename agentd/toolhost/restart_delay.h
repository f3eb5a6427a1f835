/* The engine waits twice as long before each restart of a container, up to a minute, until one has run for
 * ten seconds. A user who saves a protected file again and again would soon wait that minute for every tool.
 */
#pragma once

#include <stdint.h>

/* How long a tool host should stay, doing nothing, before it exits to be started again. It counts its quick
 * exits in a file beside `socket_path`. */
uint64_t restart_delay_ms(const char *socket_path, uint64_t uptime_ms);
