/* Reading a run's records, live or stored, in bounded memory. */
#pragma once

#include "agentd/run/run.h"

#define RECORD_BIT(type) (UINT64_C(1) << (type))

typedef struct {
    size_t from, end;        /* indexes; `end` is not included, and 0 means those on disk */
    uint64_t types;          /* RECORD_BIT() of each; 0 for all */
    const uint32_t *indexes; /* optional, ascending: only these */
    size_t index_count;
} RecordQuery;
/* For qsort() of `indexes`. */
int record_indexes_compare(const void *a, const void *b);

typedef struct {
    RecordList records; /* each has its `index` */
    size_t next;        /* the `from` of the next page */
    bool is_last;       /* nothing else matches */
} RunPage;

/* NULL unless it is one of the latest, which are kept in memory. Borrowed until the loop's next turn. */
const Record *run_record_at(const Run *run, size_t index);

/* These copy the query and keep the run. They fail with ERR_NOT_FOUND if the run is pruned meanwhile. */

/* Replaces what `*out` holds with a page of about 64 KB, or one larger record. `*out` starts zeroed and
 * outlives the Op; the caller clears its `records`. */
Op *run_page_start(Run *run, const RecordQuery *query, RunPage *out, Then then);

/* The record is borrowed for the call. Returns false to end the walk. */
typedef bool RecordVisit(const Record *record, void *user);
/* Visits, with `then.user`, each match among the records that exist now. Other work goes on between
 * pages. */
Op *run_walk_start(Run *run, const RecordQuery *query, RecordVisit *visit, Then then);
