#pragma once

#include "lib/base/base.h"

/* Draws what GET /traces/{id} gives: a row for each run and, `with_spans`, each model call and tool, with a
 * bar for its time. */
void waterfall_print(const json_t *top, bool with_spans);
