/* A table of rows that reads some keys of a JSON object, and ignores the rest. */
#pragma once

#include "lib/spec/rows.h"

#define VIEW_TABLE(name, T, ...)                                                                             \
    static const RowTable name = {#T, sizeof(T), ROWS(__VA_ARGS__), .skips_unknown = true}
