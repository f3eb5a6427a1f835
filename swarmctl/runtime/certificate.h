/* Making X.509 certificates. Each is given as {certificate, key}, in PEM, which the caller owns. */
#pragma once

#include "lib/base/base.h"

MUST_USE Error *certificate_new_authority(const char *swarm, json_t **out);
/* For a server with these host names and IPv4 addresses. */
MUST_USE Error *certificate_issue(const json_t *authority, const json_t *names, json_t **out);
