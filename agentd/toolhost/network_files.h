/* The files that a fenced tool host's programs need: bundles of certificate authorities, and the settings of
 * package mirrors. */
#pragma once

#include "lib/base/base.h"

/* Writes those of `settings` (network.h), and adds the variables that name them to `variables`. Among its
 * `files`, a name such as ~/.cargo/config.toml is a path in the tools' home. One that is there already is
 * replaced only if it has the same first line. Any other name is a variable's. */
MUST_USE Error *network_files_write(const json_t *settings, json_t *variables);
