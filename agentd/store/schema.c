#include "agentd/store/schema.h"

#include "lib/base/base.h"
#include "lib/base/embed.h"
#include "lib/spec/journal.h"

EMBED(journal_format_1, "agentd/store/journal_schema.sql");
EMBED(front_format_1, "agentd/store/front_schema.sql");

static const char *const journal_migrations[] = {journal_format_1};
static const char *const front_migrations[] = {front_format_1};

const Schema journal_schema = {
    .noun = "journal",
    .file = JOURNAL_FILE,
    .set_aside_file = JOURNAL_SET_ASIDE,
    .creating_marker = "creating",
    .created_marker = "created",
    .application_id = 0x41474e54, /* "AGNT" */
    .migrations = journal_migrations,
    .format = COUNT(journal_migrations),
};

const Schema front_schema = {
    .noun = "front store",
    .file = FRONT_STORE_FILE,
    .set_aside_file = FRONT_STORE_SET_ASIDE,
    .creating_marker = "front.creating",
    .created_marker = "front.created",
    .application_id = 0x46524e54, /* "FRNT" */
    .migrations = front_migrations,
    .format = COUNT(front_migrations),
};
