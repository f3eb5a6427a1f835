/* What a runtime keeps of a swarm across `down`, for backup and restore. These calls run the loop. */
#pragma once

#include "swarmctl/runtime/plan.h"

#define PART_JOURNAL "journal"
#define PART_WORKSPACE "workspace" /* a private one */
#define PART_HOME "home"           /* of its tools */
#define PART_FRONT "front"         /* the front door's store, which belongs to no agent */

typedef struct {
    Identity identity;
    const char *registry; /* --registry, or NULL */
    const char *entry;    /* the entry agent, beside whose journal PART_FRONT is loaded */
    const char *agent;    /* NULL for PART_FRONT */
    const char *part;
    const json_t *placement; /* for `load`: the agent's, if it has one; for PART_FRONT, the entry agent's */
} Stored;

/* A part travels as a tar archive in a regular file, with one top folder that has the part's name. */
struct Storage {
    /* ERR_NOT_FOUND if there is no such part. */
    Error *(*save)(const Stored *stored, int fd);
    /* Optional: the "UID:GID" that the archive given to `load` must name. The caller frees it. */
    Error *(*owner)(const char *part, char **owner);
    /* Creates the part. */
    Error *(*load)(const Stored *stored, int fd);
    /* Optional: tries all that `load` will need for this part, before a restore deletes anything. It may
     * append to `placement`, which stands for the one in `stored`. */
    Error *(*prepare)(const Stored *stored, json_t *placement);
    /* Optional, where storage is local to a machine: moves PART_FRONT, if it exists, to where the entry agent
     * will run. No agent has it open. */
    Error *(*follow_entry)(const Stored *front);
};
typedef struct Storage Storage;

extern const Storage process_storage, docker_storage, cluster_storage;
