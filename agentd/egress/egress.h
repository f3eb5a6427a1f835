/* The egress proxy: all that an agent's tools send leaves through here, under the spec that is in force. */
#pragma once

#include "agentd/egress/decision.h"
#include "agentd/egress/tunnel.h"
#include "lib/spec/spec.h"

enum { ORIGIN_TOKEN_LENGTH = 32, ORIGIN_SIDECAR_LENGTH = 127 };

/* Where an attempt comes from. A zeroed one is the agent's own tool host, with no call known. */
struct Origin {
    char sidecar[ORIGIN_SIDECAR_LENGTH + 1]; /* its id, or "" */
    char token[ORIGIN_TOKEN_LENGTH + 1];     /* of the call that started the program, or "" */
    uint16_t client_port;                    /* on the tool host's loopback, or 0 */
};

/* Only agentd/egress reads the members. */
struct Egress {
    const Spec *spec; /* borrow from it only until the loop's next turn */
    Overseer overseer;
    int api_port;
    Op *work;                          /* the parent of all that must end with the Egress */
    size_t client_count, client_bytes; /* the latter is the most that they may come to hold */
    Tunnels tunnels;
    LIST_HEAD(, Dial) dials;
    struct Resolver *resolver;
    struct Authority *authority;
    struct Entrances *entrances;
    struct Forwarder *forwarder; /* NULL until it is needed */
};

/* `api_port` is where the daemon itself listens, which tools never reach. The certificate authority is kept
 * in `state_dir`. */
Egress *egress_new(const Spec *spec, Overseer overseer, int api_port, const char *state_dir);
/* Puts `spec` in force, and closes the connections that it no longer allows. Accepts a NULL `egress`. */
void egress_apply(Egress *egress, const Spec *spec);
/* Closes the connections of the call with this token that only a person's answer allowed. */
void egress_close_approved(Egress *egress, const char *token);
/* Closes every connection, and frees `egress` when they have ended. */
Op *egress_close_start(Egress *egress, Then then);

const EgressPolicy *egress_policy(const Egress *egress);
const Overseer *egress_overseer(const Egress *egress);
/* The certificate that tools must trust, to reach a host that gets a credential. Borrowed. */
const char *egress_authority_pem(const Egress *egress);

/* Serves a tool's connection until it ends. Takes `fd`, which does not block. The client speaks the
 * HTTP proxy protocol. One too many is refused at once. */
void egress_serve(Egress *egress, int fd, const Origin *origin);
