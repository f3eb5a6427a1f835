#pragma once

#include <sqlite3.h>

/* Adds has_text(text, part) to SQL: whether `text` holds `part`, in any case and any script. */
void text_search_register(sqlite3 *db);
