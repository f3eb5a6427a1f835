/* The options of the `mcp` and `lsp` toolsets: how to reach their server. */
#pragma once

#include "agentd/toolbox/own_options.h"

typedef struct {
    char *socket;
} SidecarOptions;

typedef struct {
    char *url, *transport_type;
    json_t *headers;
} RemoteOptions;

typedef struct {
    char *command, *cwd;
    json_t *args, *env;
    SidecarOptions *sidecar;
    RemoteOptions *remote;
    json_t *allow_private_ips;
    char *remote_prefix;
    json_t *file_types;
} ServerOptions;

extern const RowTable server_options_table;
