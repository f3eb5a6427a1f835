/* The certificates that the server presents. Private to lib/net. */
#pragma once

#include <gnutls/abstract.h>

#include "lib/base/base.h"

/* `tls` is as for http_use_tls(). */
MUST_USE Error *tls_identity_load(const json_t *tls);
gnutls_certificate_retrieve_function2 tls_identity_choose;
