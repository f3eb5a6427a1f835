/* Finding runs in the journal, newest first. */
#pragma once

#include "lib/base/base.h"

/* A NULL matches any run. */
typedef struct {
    const char *owner; /* its caller, or perhaps that of its tree: check what is found */
    const char *thread_id;
    const char *status; /* of a run that has ended */
    const char *text;   /* in its message, result, caller or ids */
    const char *before; /* a trace id */
    bool top_only;
    int64_t limit;
} RunFilter;

/* Looks through a few thousand runs at most, so that commits go on between such looks. Gives [rows of
 * {accepted, ended}, rows of {trace_id}]; the second holds the oldest run that was in reach, unless there are
 * no older ones to look at. */
Op *run_search_start(const RunFilter *filter, Then then);
