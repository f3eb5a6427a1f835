/* libcurl's multi handle on the loop. Private to lib/net. */
#pragma once

#include <curl/curl.h>

typedef void CurlEnded(void *transfer, CURLcode code);

CURL *curl_pool_take(void);
/* `ended` is called with the handle's CURLOPT_PRIVATE. Never call this from inside a libcurl callback. */
void curl_pool_run(CURL *curl, CurlEnded *ended);
/* Stops the transfer, if it runs, and takes the handle back. Not from inside a libcurl callback either. */
void curl_pool_give(CURL *curl);
