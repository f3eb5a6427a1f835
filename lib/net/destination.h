/* A host and port in one canonical form, so that two spellings of a host are never judged differently. */
#pragma once

#include "lib/base/base.h"

enum { HOST_MAX = 253, PORT_MAX = 65535 };

typedef struct {
    /* A name in lower case with no final dot, or an address as inet_ntop() writes it, with no brackets.
     * Every spelling of an IPv4 address, ::ffff:a.b.c.d included, becomes a.b.c.d. */
    char host[HOST_MAX + 1];
    int port; /* 0 if there is none */
} Destination;

/* "host", "host:port", "[v6]", "[v6]:port" or a bare IPv6 address. ERR_INVALID names the fault, and does not
 * quote the text. */
MUST_USE Error *destination_parse(const char *text, int default_port, Destination *out);
/* With the scheme's port if the URL states none. */
MUST_USE Error *destination_of_url(const char *url, Destination *out);

bool destination_is_address(const Destination *destination);
/* `localhost`, a name below it, 127.0.0.0/8 or ::1. */
bool destination_is_loopback(const Destination *destination);

/* What destination_parse() reads back. Returned by value, as ShortText is. */
typedef struct {
    char text[HOST_MAX + sizeof "[]:65535"];
} DestinationText;
DestinationText destination_text(const Destination *destination);
