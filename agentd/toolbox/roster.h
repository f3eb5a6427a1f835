/* The tools of several toolsets under one set of names that every provider accepts. */
#pragma once

#include "agentd/toolbox/permissions.h"
#include "agentd/toolbox/toolset.h"

enum { ROSTER_LIMIT = 128 }; /* tools that a model is offered at once */

typedef struct {
    Toolset *toolset;
    Tool *tool;
    char *wanted, *name; /* before and after it was made legal and distinct */
    bool described;      /* a `description` argument was added, which the tool must not get */
    bool deferred;
    json_t *offer; /* borrowed from the roster */
    Subject subject;
    /* For hooks; either may be NULL. A matcher also knows it by `alias`. What guards `stand_in` guards it. */
    const char *alias;
    char *stand_in;
} RosterEntry;

/* Starts zeroed. */
typedef struct {
    RosterEntry *entries;
    size_t count, shown;
    json_t *index;    /* name to its index in `entries` */
    json_t *offers;   /* as for toolbox_offers(), with none added */
    json_t *deferred; /* as for toolbox_deferred() */
    json_t *missing;  /* as for toolbox_missing() */
} Roster;

/* `contested` gathers the names that two servers have wanted, so that neither takes the name later, while
 * the other is down. */
void roster_build(Roster *roster, Toolset *const *toolsets, size_t count, bool describe, json_t *contested);
void roster_clear(Roster *roster);
/* Whether a toolset's `tools` or `defer` list has this tool of its. */
bool roster_lists(const Toolset *toolset, const json_t *list, const Tool *tool);
/* Borrowed, or NULL. */
const RosterEntry *roster_find(const Roster *roster, const char *name);
