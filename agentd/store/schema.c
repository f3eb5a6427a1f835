#include "agentd/store/schema.h"

#include "lib/base/base.h"
#include "lib/base/embed.h"
#include "lib/spec/journal.h"

EMBED(journal_tables, "agentd/store/journal_schema.sql");
EMBED(run_tables, "agentd/store/run_schema.sql");
EMBED(front_tables, "agentd/store/front_schema.sql");

const Schema journal_schema = {
    .noun = "journal",
    .file = JOURNAL_FILE,
    .set_aside_file = JOURNAL_SET_ASIDE,
    .creating_marker = "creating",
    .created_marker = "created",
    .application_id = 0x41474e54, /* "AGNT" */
    .format = 2,
    .tables = (const char *const[]){journal_tables, run_tables, NULL},
};

const Schema front_schema = {
    .noun = "front store",
    .file = FRONT_STORE_FILE,
    .set_aside_file = FRONT_STORE_SET_ASIDE,
    .creating_marker = "front.creating",
    .created_marker = "front.created",
    .application_id = 0x46524e54, /* "FRNT" */
    .format = 1,
    .has_unsynced_writes = true,
    .tables = (const char *const[]){front_tables, NULL},
};

const char *schema_run_tables(void) {
    return run_tables;
}
