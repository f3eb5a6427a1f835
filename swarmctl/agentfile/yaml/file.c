#include "swarmctl/agentfile/yaml/file.h"

#include "swarmctl/agentfile/agentfile.h"
#include "swarmctl/agentfile/yaml/source.h"

/* Aliases may repeat long texts up to this many times the size limit. */
enum { TEXT_GROWTH = 16 };

size_t stated_limit(const char *variable, size_t standard) {
    size_t chosen = strtoull(getenv(variable) ?: "", NULL, 10);
    return chosen ?: standard;
}

static YamlLimit limit_of(const char *variable, size_t standard, size_t highest) {
    return (YamlLimit){MIN(stated_limit(variable, standard), highest), variable};
}

Error *document_read(Document *document, const char *path, const Node **root) {
    Report *report = &document->report;
    report->path = xstrdup(path);
    YamlLimit size = limit_of("AGENTFILE_MAX_BYTES", 4 * MIB, YAML_MOST_COUNTED / TEXT_GROWTH);
    AUTO(Error) err = source_read(path, size.most, &report->text);
    if (err && err->kind != ERR_TOO_LARGE)
        return MOVE(err);
    YamlRules rules = {.nodes = limit_of("AGENTFILE_MAX_NODES", 1000000, YAML_MOST_COUNTED / TEXT_GROWTH),
                       .bytes = {size.most * TEXT_GROWTH, size.raised_by},
                       .levels = limit_of("AGENTFILE_MAX_LEVELS", 64, YAML_MOST_LEVELS)};
    if (err)
        problem_hint(report_add(report, PROBLEM_ERROR, (Spot){1, 1, 1},
                                "the file is past the size limit of %s", size_text(size.most).text),
                     "%s raises it", size.raised_by);
    else
        *root = yaml_parse(document, &rules);
    return NULL;
}

Error *yaml_file_load(const char *path, json_t **out) {
    AUTO_DOCUMENT document = {0};
    const Node *root = NULL;
    Error *err = document_read(&document, path, &root) ?: report_first_error(&document.report);
    if (!err)
        *out = node_json(root);
    return err;
}
