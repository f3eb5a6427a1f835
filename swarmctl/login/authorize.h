/* The authorization code flow, with PKCE and a resource indicator. These calls run the loop. */
#pragma once

#include "lib/oauth/login.h"
#include "swarmctl/login/target.h"

typedef struct {
    const Login *former;  /* the swarm's sign-in to the same server, or NULL */
    const json_t *scopes; /* further ones, as an array; or NULL */
    bool opens_browser;
    bool keeps_stdout; /* for JSON: the address to open goes to stderr */
} AuthorizeOptions;

/* Fills a zeroed `*login`, which the caller clears even on failure. */
MUST_USE Error *authorize(const LoginTarget *target, const AuthorizeOptions *options, Login *login);
/* Asks the authorization server to revoke the sign-in's tokens. */
MUST_USE Error *revoke_tokens(const LoginTarget *target, const Login *login);
