/* One entry of the catalogue, turned into the keys that a user could have written. Private to the catalogue.
 */
#pragma once

#include "swarmctl/agentfile/mcp/catalog.h"

/* Refuses an entry of a user's catalogue that is not well formed. */
MUST_USE Error *catalog_entry_check(const json_t *entry);
/* Gives `toolset` the entry's `command`, `args`, `env`, `remote` and `sidecar`, and adds its keys to
 * `secrets`. A uvx package is also named in `install`. */
MUST_USE Error *catalog_entry_apply(const json_t *entry, json_t *toolset, const CatalogContext *context);
