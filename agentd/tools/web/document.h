/* A JSON or YAML document from a server, in bounded time and memory. */
#pragma once

#include "lib/base/base.h"

/* Of YAML, the first document, with its aliases written out. */
MUST_USE Error *document_parse(const char *text, json_t **out);
