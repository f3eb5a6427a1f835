#pragma once

#include "lib/base/base.h"

/* The first YAML document in `text`, as json_parse() would give it. */
MUST_USE Error *yaml_json_parse(const char *text, size_t length, json_t **out);
