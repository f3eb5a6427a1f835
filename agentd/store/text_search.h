/* Whether a text holds a part, in any case and any script. */
#pragma once

#include <sqlite3.h>

#include "lib/base/base.h"

typedef struct Needle Needle;

Needle *needle_new(const char *part);
void needle_free(void *needle);
DEFINE_AUTO(Needle, needle_free)
/* `text` may be NULL. */
bool needle_is_in(Needle *needle, const char *text, size_t length);

/* Adds has_text(text, part) to SQL. */
void text_search_register(sqlite3 *db);
