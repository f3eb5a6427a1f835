/* The network of a fenced tool host, which has only its loopback.
 *
 * It offers each daemon two sockets (LINK_OFFER): a listener, on which the daemon serves as the tools' proxy,
 * and that of the name server, which the daemon binds because that can take a right which only it has. The
 * daemon answers with settings (LINK_SETTINGS), and sends them again whenever its spec changes. They come as
 * a file of JSON:
 *
 *     variables        name to value, for every program
 *     files            name to content: see network_files.h
 *     authorities      PEM, to be trusted beside the usual ones
 *     needs_trust      the tools are known to need one of those
 *     host_ports       see Interceptor
 */
#pragma once

#include "lib/base/base.h"

/* Before any child is started. Without it, the offer is empty and programs get no variables. */
MUST_USE Error *network_open(void);
void network_offer(int daemon);
void network_read_settings(int fd);
/* Adds to a program's request (wire.h) the variables that it does not set itself. */
void network_add_variables(json_t *request);

/* A HostMethod with {port}. It sends a connection to that port of the tools' loopback through its stdout. */
#define METHOD_CONNECT_LOOPBACK "connect_loopback"
