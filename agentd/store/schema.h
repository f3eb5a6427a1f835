/* The two kinds of database file: an agent's journal, and the front door's store. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

typedef struct {
    const char *noun; /* in messages */
    const char *file, *set_aside_file;
    /* Empty files beside it. The first becomes the second once it has its tables. */
    const char *creating_marker, *created_marker;
    int application_id;
    size_t format;
    bool has_unsynced_writes;
    const char *const *tables; /* the scripts that create a file of that format, ending with NULL */
} Schema;

extern const Schema journal_schema, front_schema;

/* The one of the journal's scripts that differs from format 1. */
const char *schema_run_tables(void);

/* The rows of the view `run_starts`, from the tables of either format. Format 1's own view fails on a damaged
 * record. */
#define SELECT_RUN_STARTS(agent, runs, records)                                                              \
    "SELECT trace_id, caller, 'run.start', " agent ", trace_id, (SELECT '{\"yolo\":true}' FROM " records     \
    " WHERE id = number << 32 AND iif(json_valid(body), body ->> 'yolo', 0)), 1 FROM " runs                  \
    " WHERE root_trace_id = trace_id"
