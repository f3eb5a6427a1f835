#pragma once

#include "lib/net/http_server.h"

/* The request's query parameters in order, as [name, value] pairs; the value of one without "=" is null. The
 * caller owns the array, which is NULL if there are none. */
json_t *exchange_query_pairs(const Exchange *exchange);
