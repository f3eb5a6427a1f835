/* A History from the inside. */
#pragma once

#include "agentd/model/history.h"

typedef enum { ROLE_USER, ROLE_ASSISTANT, ROLE_TOOL } Role;
typedef enum { FROM_CALLER, FROM_FOLLOW_UP, FROM_COMPACTION } Origin;

typedef struct {
    Role role;
    Origin origin;
    json_t *message;
    int64_t tokens; /* estimated; 0 for a reply with nothing in it, which is never sent */
    size_t bytes;
    bool plain; /* the provider has refused its `native` part */

    /* Its text in a request, and what that was made for. */
    Buf wire;
    uint64_t wire_endpoint;
    int64_t wire_clip;
    bool wire_native;
} Entry;

struct History {
    Entry *entries;
    size_t count, capacity, bytes;
    size_t task;      /* the caller's latest user message */
    double density;   /* real tokens for each estimated one, as last seen; at least 1 */
    json_t *call_ids; /* a set, or NULL */
};

/* The part of a history that goes into a request. A zeroed View is all of it. */
typedef struct {
    size_t users_from, steps_from; /* earlier user messages, and earlier replies and results, are left out */
    int64_t clip;                  /* the most tokens for one turn's results, or a summary; 0 is no limit */
} View;

bool view_shows(const View *view, const History *history, size_t index);
/* The limit that applies to `entry`, or 0 if it goes whole. */
int64_t view_clip(const View *view, const Entry *entry);
