/* Regular expressions that must match the whole of a short name. "" and "*" match every name. */
#pragma once

#include <stdbool.h>

bool pattern_is_valid(const char *pattern);
/* Where it cannot be told, as for a name that is not UTF-8, the first is false and the second true. */
bool pattern_matches(const char *pattern, const char *name);
bool pattern_may_match(const char *pattern, const char *name);
