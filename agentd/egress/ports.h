/* The agent's `ports`: the daemon listens for each, and joins what it accepts to a connection that the tool
 * host makes on its own loopback. No socket of the daemon's network ever goes to the tool host. */
#pragma once

#include "agentd/egress/egress.h"

/* They last as long as the Egress. A spec with other ports comes with a new daemon. */
void ports_publish(Egress *egress);
