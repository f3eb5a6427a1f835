/* The two kinds of database file: an agent's journal, and the front door's store. */
#pragma once

#include <stddef.h>

typedef struct {
    const char *noun; /* in messages */
    const char *file, *set_aside_file;
    /* Empty files beside it. The first becomes the second once it has its tables. */
    const char *creating_marker, *created_marker;
    int application_id;
    /* Each takes the format one further. One that has been released is never edited. */
    const char *const *migrations;
    size_t format; /* their number */
} Schema;

extern const Schema journal_schema, front_schema;
