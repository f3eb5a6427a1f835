/* Brings one run's records from the journal's format 1 to format 2, by folding them as a resumed run would.
 * It uses no loop, so the store's thread may call it. */
#pragma once

#include "lib/base/json.h"

typedef struct RunUpgrade RunUpgrade;

/* `agent` must outlive the result. */
RunUpgrade *run_upgrade_new(const char *agent);
/* Takes the run's records in order, and adds to each the members that format 2 has besides. A record that has
 * them stays as it is, and so do all those of a run whose first record is lost. */
void run_upgrade_record(RunUpgrade *upgrade, json_t *record);
/* After the last record: what to give store_run_set_later(), or NULL. The caller owns it. */
json_t *run_upgrade_later(const RunUpgrade *upgrade);
/* Accepts NULL. */
void run_upgrade_free(RunUpgrade *upgrade);
