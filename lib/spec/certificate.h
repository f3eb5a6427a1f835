/* Making X.509 certificates. */
#pragma once

#include "lib/spec/rows.h"

/* Beside the journal: the authority of an agent's egress proxy. No backup holds it. */
#define EGRESS_AUTHORITY_NAME "egress-authority.json"

/* Both in PEM. The caller clears it with rows_clear(). */
typedef struct {
    char *certificate, *key;
} KeyPair;
extern const RowTable key_pair_table;

/* One that can vouch only for TLS servers, and for no other authority. */
MUST_USE Error *certificate_new_authority(const char *owner, KeyPair *out);
/* For a server with these host names and addresses, of which there is at least one. */
MUST_USE Error *certificate_issue(const KeyPair *authority, const TextList *names, KeyPair *out);
/* Fails unless both parts can be read. */
MUST_USE Error *certificate_check(const KeyPair *pem);
