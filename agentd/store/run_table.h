/* The journal's runs and their records. A run is known here by its number. */
#pragma once

#include "lib/base/base.h"

/* Gives {last_number, last_trace_id, crashed, spent_today}, and notes that a daemon is running until
 * run_table_close(). */
Op *run_table_open_start(Then then);
void run_table_close(void);

/* These return the journal's ticket. */
uint64_t run_table_add_record(int64_t number, size_t place, const json_t *record);
uint64_t run_table_update(int64_t number, const json_t *ended, size_t ended_place, bool settled);
void run_table_add(int64_t number, const json_t *accepted);
void run_table_add_settings(const char *hash, const json_t *settings);
void run_table_add_spending(int64_t day, double usd);

/* These give rows of {number, record}, in order. */
Op *run_table_by_trace_start(const char *trace_id, Then then);
Op *run_table_below_start(const char *root_trace_id, Then then);
Op *run_table_by_key_start(const char *caller, const char *key, Then then);
Op *run_table_thread_start(const char *caller, const char *thread_id, int64_t before, Then then);
/* Each run's first row also has its `settings`. */
Op *run_table_unsettled_start(Then then);
