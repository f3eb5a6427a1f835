#include "swarmctl/backup/manifest.h"

#include "lib/spec/rows.h"
#include "swarmctl/home/home.h"
#include "swarmctl/swarm/pool.h"

/* A restore reads them only after it has deleted the present state, which is too late to refuse them. */
static Error *check_agents(const json_t *agents) {
    if (!json_object_size(agents))
        return error_new(ERR_INVALID, "must be an object with at least one agent");
    AUTO(Pool) trial = pool_new();
    return pool_agents_from_json(trial, agents);
}

static const RowTable manifest_table = {
    "Manifest",
    sizeof(Manifest),
    .skips_unknown = true,
    .rows =
        ROWS(ROW_INT(Manifest, format, NULL, .required = true, .min = 1), ROW_TEXT(Manifest, version, NULL),
             ROW_TEXT(Manifest, created_at, NULL, .required = true),
             ROW_TEXT(Manifest, swarm, NULL, .required = true),
             ROW_TEXT(Manifest, runtime, NULL, .required = true),
             ROW_JSON(Manifest, changes, NULL, .check = rows_check_object),
             ROW_JSON(Manifest, agents, NULL, .required = true, .check = check_agents),
             ROW_TEXT(Manifest, entry, NULL), ROW_TEXT(Manifest, files, NULL, .required = true),
             ROW_JSON(Manifest, options, NULL, .check = rows_check_object), ROW_TEXT(Manifest, folder, NULL)),
};

Error *manifest_parse(const char *text, size_t length, Manifest *zeroed) {
    AUTO(json_t) json = NULL;
    Error *err = json_parse(text, length, &json);
    int64_t format = jint(json, "format");
    if (format > BACKUP_FORMAT)
        return error_remedy(error_new(ERR_CONFLICT, "it has format %lld, and this version reads up to %d",
                                      (long long)format, BACKUP_FORMAT),
                            "upgrade swarmctl");
    return err ?: error_wrap(rows_read(&manifest_table, json, zeroed), "%s", BACKUP_MANIFEST);
}

char *manifest_text(const Manifest *manifest) {
    AUTO(json_t) json = rows_write(&manifest_table, manifest);
    return json_pretty(json);
}

void manifest_clear(Manifest *manifest) {
    rows_clear(&manifest_table, manifest);
}
