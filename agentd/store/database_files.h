/* A database's files in its folder. Beside it, an empty file records that there has been one, so that its
 * loss is not mistaken for a first start. */
#pragma once

#include "agentd/store/database.h"

/* database_open(), which creates the file only if there never was one. */
MUST_USE Error *database_files_open(const Schema *schema, const char *dir, bool *is_new, Database **out);
/* Renames the file, and forgets that there was one. */
MUST_USE Error *database_files_set_aside(const Schema *schema, const char *dir);
