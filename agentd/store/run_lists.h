/* Lists of the journal's runs, read from their summaries alone. */
#pragma once

#include "agentd/store/run_reads.h"

/* A run's position in the order of store_runs_by_change_start(). */
typedef struct {
    int64_t changed_ms, number;
} RunCursor;

typedef struct {
    RunSummary summary;
    RunCursor cursor; /* only from store_runs_by_change_start() */
} ListedRun;
typedef void ListedRunVisit(const ListedRun *run, void *user);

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

/* Visits matching runs, newest first. One call looks through a few thousand runs, or a few megabytes of text,
 * at most. Gives the trace id to go on from as `before`, or NULL if there is nothing older. */
Op *store_runs_search_start(Store *store, const RunFilter *filter, ListedRunVisit *visit, Then then);

/* The status of a run that has not ended, which only the daemon's memory has. */
typedef struct {
    int64_t number;
    const char *status;
    int64_t changed_ms;
} LiveStatus;

typedef struct {
    const char *caller;
    const char *thread_id, *status; /* NULL for any */
    const char *changed_since;      /* a time in ISO 8601, or NULL */
    const LiveStatus *live;
    size_t live_count;
    RunCursor after; /* zeroed for the first page */
    int64_t limit;
    bool whole_messages;
} ChangeFilter;

/* Visits a caller's top runs, the latest change of status first. Gives the number of matches on all pages, or
 * NULL if `changed_since` is not a time. */
Op *store_runs_by_change_start(Store *store, const ChangeFilter *filter, ListedRunVisit *visit, Then then);
