/* Requests to an authorization server's token and revocation endpoints, and their replies. */
#pragma once

#include "lib/net/http_client.h"
#include "lib/oauth/login.h"

/* For any request to an authorization server. */
enum { OAUTH_REPLY_MS = 30000, OAUTH_REPLY_BYTES = 1 << 20 };

/* Appends NAME=VALUE to a form or query, unless `value` is NULL. */
void form_add(Buf *form, const char *name, const char *value);

/* Posts `form`, which it empties, as the client of `login`. It is sent at most once. `route` may be NULL.
 * Gives what http_start() does. */
Op *oauth_post_start(const Login *login, const char *endpoint, Buf *form, const HttpRoute *route, Then then);
/* Parses a reply of http_start(). A refusal's code is the server's `error`, if it gave one. The caller owns
 * `*body`, an object. */
MUST_USE Error *oauth_reply_read(const json_t *response, json_t **body);
/* Takes the tokens in a token endpoint's reply. Even on failure it takes a new refresh token, since the old
 * one is then spent. */
MUST_USE Error *login_take_tokens(Login *login, const json_t *body, int64_t now_ms);
