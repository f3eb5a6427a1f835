/* POST /logins/token: an agent asks the front door for an MCP server's access token. */
#pragma once

#include "lib/spec/rows.h"

typedef struct {
    char *url;
    char *rejected; /* the id_hash() of an access token that the server has answered with 401 */
    char *scope;    /* that the server has asked for with a 403; the next sign-in includes it */
    /* How the asker's network policy lets it reach `endpoint`, as in an HttpRoute. No refresh starts without.
     */
    char *endpoint, *route_addresses;
    int64_t route_kind;
} TokenRequest;
extern const RowTable token_request_table;

/* It has at most one of its texts, and none if nobody is signed in. */
typedef struct {
    char *access_token;
    int64_t fresh_ms; /* when to ask again; 0 is only after a 401 */
    char *endpoint;   /* a refresh is due: ask again, with a route to this */
    char *ended;      /* why a new sign-in is needed */
    char *fault;      /* why there is no token at present */
} TokenAnswer;
extern const RowTable token_answer_table;
