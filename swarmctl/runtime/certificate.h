/* Making X.509 certificates. */
#pragma once

#include "lib/spec/rows.h"

/* Both in PEM. The caller clears it with rows_clear(). */
typedef struct {
    char *certificate, *key;
} KeyPair;
extern const RowTable key_pair_table;

MUST_USE Error *certificate_new_authority(const char *swarm, KeyPair *out);
/* For a server with these host names and IPv4 addresses, of which there is at least one. */
MUST_USE Error *certificate_issue(const KeyPair *authority, const TextList *names, KeyPair *out);
