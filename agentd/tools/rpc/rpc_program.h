/* A program under the tool host that speaks JSON-RPC on its standard streams. Its stderr goes to the log. */
#pragma once

#include "agentd/tools/rpc/connector.h"
#include "lib/net/jsonrpc.h"
#include "lib/net/jsonrpc_frames.h"

/* A first start may have to install the server. */
enum { PROGRAM_START_LIMIT_MS = 300000 };

/* Runs the toolset's {command, args?, env?, cwd?, sidecar?} and hands its messages to `rpc`. Always ends with
 * an error: one with the code "exited" gives the status and the program's last words. */
Op *rpc_program_start(const Connector *connector, Framing framing, JsonRpc *rpc, Then then);
/* `program` may be NULL or stopped; a request then fails with the code "unreachable". */
void rpc_program_send(Op *program, JsonRpc *rpc, const json_t *message);
