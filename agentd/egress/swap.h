/* Puts secrets in place of their placeholders, in a request's headers. */
#pragma once

#include "agentd/egress/mask.h"
#include "lib/net/headers.h"
#include "lib/spec/egress_policy.h"

/* `credentials` are those of the host that the request goes to. `mask` gets their secrets, used or not, and
 * each form in which one was sent. Returns those that were swapped in; the caller frees `items`. */
CredentialList swap_placeholders(Headers *headers, const CredentialList *credentials, Mask *mask);
