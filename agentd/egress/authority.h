/* The certificate authority with which the proxy ends TLS to the hosts that get a credential. Only the
 * agent's own tools trust it. Its key lies beside the journal, so it outlasts the daemon: a program that has
 * loaded the certificate goes on working. It names no hosts, since the policy may change them. */
#pragma once

#include "lib/spec/certificate.h"

typedef struct Authority Authority;

/* Reads the one in `state_dir`, or makes it. If that cannot be saved, it lasts as long as the process. */
Authority *authority_open(const char *state_dir);
void authority_free(Authority *authority);
/* In PEM, for tools to trust beside the usual ones. Borrowed. */
const char *authority_certificate(const Authority *authority);
/* A certificate for a Destination's host. It is borrowed until the next call. */
MUST_USE Error *authority_issue(Authority *authority, const char *host, const KeyPair **out);
