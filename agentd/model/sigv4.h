/* AWS request signing, by libcurl. */
#pragma once

#include <curl/curl.h>

#include "lib/base/base.h"

/* `aws` is {region, access_key, secret_key, session_token?}. Replaces the request's headers with the list
 * that it returns, which the caller frees once the request is done. */
MUST_USE struct curl_slist *sigv4_configure(CURL *curl, const char *url, const json_t *aws);
