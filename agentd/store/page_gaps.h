/* Zeroes the unused middle of each leaf page that SQLite writes to a database's main file. When SQLite moves
 * rows between pages it can leave old copies there, which `secure_delete` does not overwrite, so they would
 * outlast a prune. */
#pragma once

#include <sqlite3.h>

typedef struct {
    sqlite3_io_methods methods; /* first, as they are how a write finds the rest */
    const sqlite3_io_methods *inner;
} GapEraser;

/* `eraser` must outlive the connection. */
void gap_eraser_install(GapEraser *eraser, sqlite3 *db);
