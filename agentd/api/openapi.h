/* GET /openapi.json is put together from the route table and the descriptions that stand beside the routes:
 *
 *   {"GET /things/{id}": {"summary": "…", "query": {"limit": SCHEMA}, "headers": {…},
 *                         "body": FORM, "200": FORM},
 *    "GET /same/as/{id}": "GET /things/{id}",
 *    "schemas": {"Thing": SCHEMA}}
 *
 * A SCHEMA is JSON Schema, in which {"$ref": "Thing"} names one of any file's `schemas`. A FORM is a SCHEMA,
 * a media type, a list of those, or null for no body. Path parameters, errors and security come from the
 * route; one that admits anyone and then checks a token itself says "needs_token": true.
 *
 * Requests are checked against these (validation.h). A route whose senders add query parameters of their own
 * says "takes_any_query": true. A body takes no fields but its `properties` if its SCHEMA has
 * "additionalProperties": false; "peer_fields": {NAME: SCHEMA} are those that only other agents may add. A
 * body's SCHEMA must not refer to itself. */
#pragma once

#include "lib/base/base.h"
#include "lib/base/embed.h"

typedef struct {
    const char *path, *text;
} RouteDescriptions;
DECLARE_TABLE(RouteDescriptions, route_descriptions);

/* One route's description, with the references in its body resolved; or NULL. The caller owns it. */
json_t *openapi_describe(const char *method, const char *path);

#define DESCRIBE_ROUTES(name, path)                                                                          \
    EMBED(name##_api_text, path);                                                                            \
    static const RouteDescriptions name##_api = {path, name##_api_text};                                     \
    TABLE_ROW(route_descriptions, name##_api)
