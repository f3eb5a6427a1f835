/* The files of a state folder. Beside the journal, an empty file records that there has been one, so that its
 * loss is not mistaken for a first start. */
#pragma once

#include "lib/base/base.h"

/* database_open(), which creates the journal only if there never was one. */
MUST_USE Error *journal_files_open(const char *dir, bool *is_new);
/* Renames the journal to damaged.db, and forgets that there was one. */
MUST_USE Error *journal_files_set_aside(const char *dir);
