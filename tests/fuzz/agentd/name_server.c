// Dictionary: agentd/toolhost/network_names.c lib/net/destination.c
#include <arpa/nameser.h>

#include "agentd/toolhost/network_names.h"
#include "tests/fuzz/fuzz.h"

void fuzz(const char *text, size_t length) {
    StandIns stand_ins = {0};
    uint8_t reply[DNS_MESSAGE_MAX];
    uint8_t *query = memcpy(malloc(MAX(length, 1)), text, length); /* with no byte to spare */
    size_t size = stand_ins_answer(&stand_ins, query, length, reply);
    REQUIRE(!size || (size >= NS_HFIXEDSZ && !memcmp(reply, query, NS_INT16SZ)));
    if (stand_ins.given) {
        struct in_addr address;
        memcpy(&address, reply + size - sizeof address, sizeof address);
        const char *name = stand_ins_name(&stand_ins, address);
        Destination again;
        REQUIRE(name && !destination_parse(name, 0, &again));
        REQUIRE(text_is(name, again.host) && !again.port && !destination_is_address(&again));
    }
    free(query);
    stand_ins_clear(&stand_ins);
}
