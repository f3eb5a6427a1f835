/* The two kinds of database file: an agent's journal, and the front door's store. */
#pragma once

#include <stddef.h>

typedef struct {
    const char *noun; /* in messages */
    const char *file, *set_aside_file;
    /* Empty files beside it. The first becomes the second once it has its tables. */
    const char *creating_marker, *created_marker;
    int application_id;
    size_t format;
    const char *const *tables; /* the scripts that create a file of that format, ending with NULL */
} Schema;

extern const Schema journal_schema, front_schema;

/* The one of the journal's scripts that differs from format 1. */
const char *schema_run_tables(void);
