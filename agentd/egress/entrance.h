/* Where tools' connections come into the daemon: a listener on the loopback of each fenced tool host.
 * agentd/toolhost/network.h describes the other side. */
#pragma once

#include "agentd/egress/egress.h"

typedef struct Entrances Entrances;

/* Follows the links to the tool hosts. Call it before the loop has served any of them. */
Entrances *entrances_new(Egress *egress);
/* Tells each tool host what follows from the spec that is now in force. */
void entrances_apply(Entrances *entrances);
void entrances_free(Entrances *entrances);
