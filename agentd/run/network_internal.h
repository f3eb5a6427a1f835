/* What the network*.c files share. */
#pragma once

#include "agentd/run/network.h"

typedef struct Network Network;
typedef LIST_OF(NetworkOwner *) NetworkOwners;

/* A refusal that no run has on record. */
typedef struct {
    Destination destination;
    Verdict verdict;
} UnheardRefusal;

/* The attempts that an owner has reported, so that each is reported once. */
typedef struct {
    json_t *keys;
    size_t passed, refused;
    Id trace_id; /* of the run that was told; empty if it was the log */
    uint64_t since_ms;
} Reported;

struct NetworkOwner {
    Network *network;
    Id token;
    unsigned references;
    char *name;

    /* Of one that works for a run. */
    Id trace_id;
    char *call_id;
    RunScope scope;
    char *scope_text, *scope_lines; /* `scope` points into the second */
    Op *work;                       /* NULL once it has ended */
    unsigned waiting;               /* its connections that wait for a person */
    bool has_ended;
    TAILQ_ENTRY(NetworkOwner) ended_link;
    NetworkOwner *server; /* that serves this call */

    /* Of a server. */
    NetworkOwners calls;  /* in flight */
    char *approved_scope; /* whose answer has opened a connection of its, or NULL */

    /* network_report.c */
    Reported reported;
    LIST_OF(UnheardRefusal) unheard;
};

struct Network {
    Agent *agent;
    Egress *egress;                   /* NULL until it is used */
    Map owners;                       /* by token */
    TAILQ_HEAD(, NetworkOwner) ended; /* oldest first; each holds a reference */
    size_t ended_count;
    size_t owners_with_unheard; /* of those that work for a run */
    NetworkOwner *unknown;      /* stands for every program that has no token */
    LIST_HEAD(, HostWait) waits;
    Map unsaved_counts; /* of HostCount */
    Timer save_timer;
};

Network *network_of(Agent *agent);
/* Counts an attempt, or with -1 takes one back that has got another verdict. */
void network_count(Network *network, const Destination *destination, Verdict verdict, int change);

/* network_owner.c */

NetworkOwner *network_find_owner(Network *network, const Origin *origin);
/* Whose attempt it is, if `owner` made it: the calls that it serves if they are all of one scope, and else
 * itself. It is never empty. Each is kept; clear it with network_owners_clear(). */
NetworkOwners network_attribute(NetworkOwner *owner);
void network_owners_clear(NetworkOwners *owners);
/* Its own run or, once that has ended, the one of its scope that is at work. NULL if there is none. */
Run *network_owner_run(const NetworkOwner *owner);
bool network_owner_shares_scope(const NetworkOwner *owner, const Run *run);
void network_forget_owners(Network *network);

/* network_report.c */

/* The Overseer's `note`. */
void network_note(void *network, const Origin *origin, const Destination *destination, Verdict verdict,
                  const Error *refusal);
/* The outcome of an attempt that a question holds is recorded with the answer, and not again by a note. */
void network_report_question(NetworkOwner *owner, Run *run, const Destination *destination);
void network_drop_unheard(NetworkOwner *owner);

/* network_question.c: the Overseer's `ask_start`. */
Op *network_ask_start(void *network, const Origin *origin, const Destination *destination, Then then);
