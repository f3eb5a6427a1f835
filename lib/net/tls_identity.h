/* The certificates that the server presents. Private to lib/net. */
#pragma once

#include <gnutls/abstract.h>

#include "lib/base/base.h"

/* `tls` is as for http_use_tls(). */
MUST_USE Error *tls_identity_load(const json_t *tls);
gnutls_certificate_retrieve_function2 tls_identity_choose;
/* For a server on which each connection has an identity of its own. */
gnutls_certificate_retrieve_function2 tls_identity_refuse;
/* One of those, from PEM. The caller frees `*out`, also after a failure. */
MUST_USE Error *tls_identity_new(const char *certificate, const char *key,
                                 gnutls_certificate_credentials_t *out);
