/* Finds pages of an SQLite file that are in use and hold only zeros, as a failing disk or a bad copy leaves
 * them. Unlike SQLite's own checks this can be done a piece at a time, and sees the last page of a long text.
 * It reads the main file, not the log, and needs auto-vacuum, whose pointer map says which pages are free. */
#pragma once

#include <sqlite3.h>
#include <stdint.h>

/* Looks at up to `count` pages after the page `*last`, and moves that on: to 0 at the end of the file. Gives
 * the number of the first blank one, or 0. */
uint32_t blank_page_find(sqlite3 *db, uint32_t *last, uint32_t count);
