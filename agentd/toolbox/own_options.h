/* For a toolset type's `own_options`. */
#pragma once

#include "agentd/toolbox/toolset.h"
#include "lib/spec/rows.h"

/* Defines a RowTable that reads some of an object's keys, and passes over the rest. */
#define OPTIONS_TABLE(name, T, ...)                                                                          \
    const RowTable name = {#T, sizeof(T), ROWS(__VA_ARGS__), .skips_unknown = true}
