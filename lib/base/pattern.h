/* Regular expressions that must match the whole of a short name. "" and "*" match every name. */
#pragma once

#include <stdbool.h>

bool pattern_is_valid(const char *pattern);
/* True, too, where it cannot be told, so that a guard is not passed by. */
bool pattern_matches(const char *pattern, const char *name);
