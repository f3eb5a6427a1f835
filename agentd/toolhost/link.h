/* The daemon's connection to each of its tool hosts, which the runtime starts and keeps alive.
 *
 * A tool host runs tools only while it has this connection, and kills them all when that ends. */
#pragma once

#include "lib/base/base.h"
#include "lib/spec/spec.h"

typedef struct ToolHostLink ToolHostLink;

/* The first byte of each packet on a link, which is a SOCK_SEQPACKET socket. */
enum {
    LINK_CALL = 0,       /* to the tool host, with a call's descriptors (wire.h) */
    LINK_READY = 'R',    /* from it, first of all */
    LINK_LOG = 'L',      /* from it, with a line for the agent's log */
    LINK_OFFER = 'O',    /* from it, after LINK_READY: see network.h */
    LINK_SETTINGS = 'S', /* to it, likewise */
};
/* How long a tool host that is starting or restarting is waited for. */
enum { LINK_REACH_MS = 30000 };

/* Connects to the spec's tool hosts, and has toolhost.h describe the agent's own. */
void links_apply(const Spec *spec);
/* Done when each tool host has answered, or has been waited for in vain. It does not fail. */
Op *links_ready_start(Then then);
/* An error if one has been down for LINK_REACH_MS. */
MUST_USE Error *links_check(void);
/* Hangs up, and is done once the tool hosts have killed all tools. A cancel does not wait for that. */
Op *links_close_start(Then then);

/* The link to the sidecar with this socket, or with NULL to the agent's own tool host. NULL if there is none.
 */
ToolHostLink *link_find(const char *socket);
/* Whether it takes calls now. If it is down, this has it tried for another LINK_REACH_MS. */
bool link_reach(ToolHostLink *link);
/* -1 while it is down. */
int link_fd(const ToolHostLink *link);
/* A sidecar's id; NULL for the agent's own tool host. */
const char *link_name(const ToolHostLink *link);
/* Keeps calls back until it is released or the link closes. */
void link_hold(ToolHostLink *link, bool hold);

typedef struct {
    void (*opened)(ToolHostLink *link, void *user);
    /* The next packet is of none of the kinds above, and this must read it. */
    void (*readable)(ToolHostLink *link, void *user);
    void (*closed)(ToolHostLink *link, void *user);
    void *user;
} LinkObserver;
/* There is one observer, which is copied, and is told at once of the links that are open. NULL removes it. */
void link_observe(const LinkObserver *observer);
