/* Disk space that is set aside beside a database, since deleting from one takes some room. Private to
 * agentd/store. */
#pragma once

#include <stdbool.h>

/* Does nothing if the disk is nearly full, or its file system cannot set space aside. */
void reserve_take(const char *dir);
/* False if there was none. */
bool reserve_release(const char *dir);
