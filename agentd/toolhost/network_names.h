/* The name server of a fenced tool host. It looks nothing up, so no data can leave in a name. Each name gets
 * a stand-in address, from which a later connect() learns the name again (network_connect.h). */
#pragma once

#include <netinet/in.h>

#include "lib/base/map.h"
#include "lib/net/destination.h"

enum { NAME_SERVER_PORT = 53, DNS_MESSAGE_MAX = 512, STAND_INS_KEPT = 8192 };

/* A zeroed one is empty. Only the newest STAND_INS_KEPT names are remembered. */
typedef struct {
    Map slots; /* by name */
    struct StandIn *ring;
    uint64_t given;
} StandIns;

void stand_ins_clear(StandIns *stand_ins);
/* The name that was given this address, or NULL. Borrowed until the next query. */
const char *stand_ins_name(const StandIns *stand_ins, struct in_addr address);
/* Returns the length of the reply; 0 if the query deserves none. */
size_t stand_ins_answer(StandIns *stand_ins, const uint8_t *query, size_t length,
                        uint8_t reply[DNS_MESSAGE_MAX]);
