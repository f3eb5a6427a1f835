/* What follows one child in this process, until it has ended and, if it was given up on, been told so. There
 * is a kind for the swarm's own agents and one for remote ones. */
#pragma once

#include "agentd/run/child.h"

typedef struct Link Link;

typedef struct {
    OpType type; /* for a struct that starts with the Link; its `clear` calls link_clear() */
    void (*open)(Link *link);
    /* Starts whatever the child's state calls for. Finishes the link's Op once nothing is left to do. */
    void (*advance)(Link *link);
} LinkKind;
extern const LinkKind peer_link, remote_link;

struct Link {
    Op op;
    const LinkKind *kind;
    Run *run;
    Child *child;
    Op *pause; /* before the next try */
    uint64_t down_since_ms, retry_ms;
    Timer stop_wait;
};

void link_clear(Link *link);
/* The child's row in `peers`: the newest, or the one that the run began with if it has been revoked since. */
const json_t *link_peer(const Link *link);

/* Whether another try may go better. */
bool link_fault_may_pass(const Error *err);
/* Each pause is longer than the last, up to `longest_ms`. */
void link_pause(Link *link, uint64_t longest_ms);
/* Pauses before the next try; or, if the fault is lasting, returns it. Takes `err`. */
MUST_USE Error *link_note_outage(Link *link, Error *err);
void link_note_contact(Link *link);
/* A child that is being stopped is given a moment to end by itself; then `give_up` is called with the link.
 */
void link_await_stop(Link *link, Callback *give_up);
/* A child that was given up on has been told so, or never will be. */
void link_release(Link *link);
