#include "agentd/store/migration.h"

Error *migration_run(Database *journal, Database *front, const char *agent) {
    return error_new(ERR_INVALID, "--front-state is not supported yet");
}
