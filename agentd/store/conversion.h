/* Converting a journal from format 1 to format 2, in place. It is the first thing that a daemon does with its
 * store, and nothing else may use the runs' tables until it has ended. */
#pragma once

#include "agentd/store/store.h"

/* What the layer above knows of records: see agentd/run/upgrade.h. The store's own thread calls these. */
typedef struct RunUpgrade RunUpgrade;
typedef struct {
    RunUpgrade *(*begin)(const char *agent);
    void (*add_record)(RunUpgrade *upgrade, json_t *record);
    json_t *(*later)(const RunUpgrade *upgrade);
    void (*free)(RunUpgrade *upgrade);
} RunUpgrader;

/* The store's own thread counts these up. Those of a conversion that is resumed begin at 0 again. */
typedef struct {
    _Atomic int64_t runs, runs_done;
} ConversionProgress;

/* Gives true if the journal has format 1, or its conversion was cut short; else NULL. */
Op *store_needs_conversion_start(Store *store, Then then);
/* Whenever it fails or is stopped, the next one goes on from there. The arguments must outlive the Op. */
Op *store_convert_start(Store *store, const RunUpgrader *upgrader, ConversionProgress *progress, Then then);
