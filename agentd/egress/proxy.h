/* How the proxy tells a client why it cannot be served. egress_serve() is in proxy.c too. */
#pragma once

#include "lib/base/base.h"

int proxy_refusal_status(const Error *err);
/* The cause and the remedy, on one line of printable ASCII. It is the reason phrase as well as the body: of a
 * failed CONNECT, most clients show only that. The caller frees the text. */
MUST_USE char *proxy_refusal_text(const Error *err);
