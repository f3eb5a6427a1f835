/* What `swarmctl agent` and `package import` have changed on top of the file, as far as swarmctl/swarm reads
 * it. The whole is JSON in the agentfile's terms, which only the loader applies: see agentfile_load(). */
#pragma once

#include "lib/spec/rows.h"

typedef struct {
    char *name;
    struct AddedPackage {
        char *dir; /* NULL if the agent did not come from a package */
    } package;
} AddedAgent;

typedef struct {
    LIST_OF(AddedAgent) added;
    TextList removed;
    TextMap models; /* by agent */
} Changes;

/* Empty for NULL, or for JSON of another form. The caller clears them. */
Changes changes_read(const json_t *json);
void changes_clear(Changes *changes);
#define AUTO_CHANGES __attribute__((cleanup(changes_clear))) Changes

/* In words; empty if there are none. The caller frees the text. */
MUST_USE char *changes_describe(const json_t *json);
