/* The rows of runs and their records, used synchronously, for a DbWork. Private to agentd/store. */
#pragma once

#include "agentd/store/packed_json.h"
#include "agentd/store/run_reads.h"

static inline int64_t record_id(int64_t number, size_t index) {
    return number << 32 | (int64_t)index;
}

MUST_USE Error *record_write(Database *db, int64_t id, const char *type, const PackedJson *json);

/* Leaves `*out` alone if there is no such record. Adds its size to `*bytes`. `limits` may be NULL. */
MUST_USE Error *record_read(Database *db, int64_t id, const UnpackLimits *limits, size_t *bytes,
                            json_t **out);

/* Appends [index, record] to `found` for each record of the page, and adds their sizes to `*bytes`, which
 * counts towards the page's limit. `*next` is the index to go on from, or 0 if nothing is left. */
MUST_USE Error *records_read(Database *db, const RecordPage *page, json_t *found, size_t *bytes,
                             size_t *next);

/* Gives the summary in a form that can go to the loop, or leaves `*out` alone if there is no such run. */
MUST_USE Error *summary_read(Database *db, int64_t number, bool whole_message, json_t **out);
/* The result borrows from `read`. */
RunSummary summary_of(const json_t *read);
