/* The swarm's sign-ins to MCP servers, as one sealed text. It is a file beside the front door's tables, and
 * not one of them, so that a backup can leave it out. */
#pragma once

#include "agentd/store/store.h"

/* Saves reach the disk in order. */
Op *store_logins_save_start(Store *store, const char *sealed, Then then);
/* Gives what was saved last, or "". */
Op *store_logins_load_start(Store *store, Then then);
