/* Who swarmctl is to an authorization server. */
#pragma once

#include "lib/oauth/login.h"
#include "lib/oauth/metadata.h"
#include "swarmctl/login/target.h"

/* Sets the client of `login`, whose `scope` is set: the one that the agentfile gives, or a new registration.
 * `former` may be NULL. */
MUST_USE Error *choose_client(const LoginTarget *target, const IssuerMetadata *issuer, const Login *former,
                              const char *redirect_uri, Login *login);
