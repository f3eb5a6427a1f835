#include "lib/net/query.h"

#include "lib/net/exchange.h"

static enum MHD_Result add_pair(void *user, enum MHD_ValueKind kind, const char *name, const char *value) {
    json_t **pairs = user;
    if (!*name && !value) /* between two ampersands */
        return MHD_YES;
    *pairs = *pairs ?: json_array();
    json_array_append_new(*pairs, json_pack("[o, o]", json_text(name), json_text(value)));
    return MHD_YES;
}

json_t *exchange_query_pairs(const Exchange *exchange) {
    json_t *pairs = NULL;
    if (exchange->connection)
        MHD_get_connection_values(exchange->connection, MHD_GET_ARGUMENT_KIND, add_pair, &pairs);
    return pairs;
}
