/* A database's files in its folder. Beside it, an empty file records that there has been one, so that its
 * loss is not mistaken for a first start. */
#pragma once

#include "agentd/store/database.h"

/* Marker files, which are empty. */
bool marker_exists(const char *dir, const char *name);
MUST_USE Error *marker_create(const char *dir, const char *name);

/* database_open(), which creates the file only if there never was one. */
MUST_USE Error *database_files_open(const Schema *schema, const char *dir, bool *is_new, Database **out);
/* Whether the file has ever been created in full, even if it is gone now. */
bool database_files_exist(const Schema *schema, const char *dir);
/* Renames the file, and forgets that there was one. */
MUST_USE Error *database_files_set_aside(const Schema *schema, const char *dir);
