/* The walk of a YAML tree along the table, shared by check.c (collections) and scalar.c (single values). */
#pragma once

#include "swarmctl/agentfile/loader.h"

/* Where the walk is. Passed by value, so that what a level sets holds only below it. */
typedef struct {
    Loader *loader;
    const char *name; /* of the key, for messages */
    Spot key;
    const char *definition; /* see problem_within() */
    const json_t *own_args;
    Buf *moves; /* for the nearest object that gathers */
    bool inert, partial, in_agent;
} Walk;

/* scalar.c. NULL, with the reason reported, if the node is no such value. */
json_t *check_scalar(Walk walk, const Field *field, const Node *node);
/* Whether a scalar is written as this kind of value would be. */
bool scalar_fits(const Field *field, const Node *node);
/* "a whole number", "a list" and so on. */
const char *kind_phrase(Kind kind);
void report_unsupported(Walk walk, Spot at, const char *what, const char *alternative);

/* unknown.c. Reports a key that `object` does not have. */
void report_unknown_key(Walk walk, const Field *object, const Node *key);
