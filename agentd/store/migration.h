/* Moves the front door's tables from an agent's journal, where release 0.1 kept them, to the front store. */
#pragma once

#include "agentd/store/database.h"

/* Does nothing that an earlier call has done. `journal` is NULL if it is too damaged to open. */
MUST_USE Error *migration_run(Database *journal, Database *front, const char *agent);
