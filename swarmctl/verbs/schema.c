#include <stdio.h>

#include "swarmctl/agentfile/keys/vocabulary.h"
#include "swarmctl/args/verb.h"

static Error *run_schema(const json_t *args) {
    bool markdown = jbool(args, "markdown");
    if (markdown && jbool(args, "json"))
        return error_new(ERR_INVALID, "choose one of --markdown and --json");
    AUTO(json_t) schema = markdown ? NULL : vocabulary_schema();
    AUTO(char) text = markdown ? vocabulary_reference() : json_pretty(schema);
    printf("%s%s", text, markdown ? "" : "\n");
    return NULL;
}

static const Flag flags[] = {
    {"markdown", 0, NULL, "Print a reference of every key instead", false},
    {0},
};

static const Verb schema_verb = {
    .name = "schema",
    .help = "Print the agentfile's JSON Schema, with which editors complete and check it",
    .details = "Save it as agentfile.schema.json, and start the agentfile with this line:\n"
               "  # yaml-language-server: $schema=agentfile.schema.json",
    .group = GROUP_FILES,
    .flags = {flags},
    .run = run_schema,
};
TABLE_ROW(verbs, schema_verb);
