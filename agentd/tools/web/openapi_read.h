/* Turns an OpenAPI 3 or Swagger 2 document, in JSON or YAML, into tools. Runs inside the tool host.
 *
 * Each tool also has {method, path, server, media?, locations}. `locations` maps an argument to {in, name,
 * style?}, where `in` is path, query, header, cookie, field (of the body) or body (all of it). */
#pragma once

#include "agentd/toolhost/toolhost.h"

/* The document is on its input. Gives {tools, multipart}; the second names the operations that are left out
 * for their body. */
extern const HostMethod openapi_read_method;
#define OPENAPI_DOCUMENT_LIMIT (32 * MIB)
#define FORM_MEDIA "application/x-www-form-urlencoded"
