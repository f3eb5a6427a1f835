/* A damaged journal is reported, and used for as long as it can be. If it cannot be opened, or fails a read
 * that the daemon needs in order to start, the daemon starts without one: it relays and tells its status, and
 * journal_fault() refuses all work. Implemented in journal.c. */
#pragma once

#include "lib/base/base.h"

/* The first damage that was found, or NULL. */
const Error *journal_damage(void);
/* Whether this daemon created the journal. */
bool journal_is_new(void);
/* Says that the daemon has read what it needs to start, and checks the rest of the file in the background. */
void journal_end_start_up(void);
/* Renames a damaged journal and stops using it, so that the next daemon begins a new one. */
MUST_USE Error *journal_set_aside(void);
