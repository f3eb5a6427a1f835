/* A link is the connection from a run to one of its children. It lasts until the child has ended and, if the
 * run gave up on it, has been sent a cancel. It holds nothing that a restart needs: a resumed run makes new
 * links from its state. There is a kind for the swarm's own agents and one for remote ones. */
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
    Op *pause;        /* before the next try */
    unsigned retries; /* pauses in a row */
    uint64_t down_since_ms;
    bool waits_for_memory; /* the child's */
    Timer stop_wait;
};

void link_clear(Link *link);
/* The child's agent in the current spec or, if it has left that, in the run's own; else NULL. Borrowed. */
const Peer *link_find_peer(const Link *link);

/* Whether another try may go better. */
bool link_fault_may_pass(const Error *err);
/* Each pause is longer than the last, up to `longest_ms`. */
void link_pause(Link *link, uint64_t longest_ms);
/* Pauses before the next try; or, if the fault is lasting, returns it. Takes `err`. */
MUST_USE Error *link_note_outage(Link *link, Error *err);
void link_note_contact(Link *link);
/* A child that has no memory for the handoff has no run that could say so, so this run does. */
void link_set_waiting_for_memory(Link *link, bool waits);
/* A child that is being stopped is given a moment to end by itself; then `give_up` is called with the link.
 */
void link_await_stop(Link *link, Callback *give_up);
/* A child that was given up on has been told so, or never will be. */
void link_release(Link *link);
