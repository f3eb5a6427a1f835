/* The options of the toolsets that make HTTP requests. */
#pragma once

#include "agentd/toolbox/own_options.h"
#include "lib/spec/egress_policy.h"

typedef enum { API_AUTH_BEARER, API_AUTH_BASIC, API_AUTH_HEADER, API_AUTH_QUERY } ApiAuthType;

typedef struct {
    ApiAuthType type;
    char *token, *header_name, *query_param, *username, *password;
} ApiAuth;

typedef struct {
    char *name, *instruction, *method, *endpoint;
    json_t *args, *required, *headers;
} ApiEndpoint;

typedef struct {
    double timeout;
    json_t *allow_private_ips;
    EgressRules allowed_domains, blocked_domains;
    char *url, *base_url;
    json_t *headers;
    ApiAuth auth;
    ApiEndpoint api_config;
} WebOptions;

extern const RowTable web_options_table;

static inline const WebOptions *web_options(const Toolset *toolset) {
    return toolset->own_options;
}
