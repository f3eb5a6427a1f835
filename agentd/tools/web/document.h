/* A JSON or YAML document from a server, in bounded time and memory. */
#pragma once

#include "lib/base/base.h"

/* Of YAML, the first document. Its aliases share their value, so the whole may stand for far more than it
 * holds: bound any walk of it. */
MUST_USE Error *document_parse(const char *text, json_t **out);
