/* YAML files that a person wrote, under the agentfile's limits. */
#pragma once

#include "lib/yaml/yaml.h"

/* Reads the file into `document`, as yaml_parse() does. Only a file that cannot be read is an Error. */
MUST_USE Error *document_read(Document *document, const char *path, const Node **root);

/* The value of a variable such as AGENTFILE_MAX_BYTES, which raises a stated limit. */
size_t stated_limit(const char *variable, size_t standard);
