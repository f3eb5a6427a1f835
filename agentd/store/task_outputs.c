#include "agentd/store/task_outputs.h"

#include "agentd/store/journal.h"

#define FILES "run.sheet -> '$.work.files'"
/* `materials_from` adds nothing to `chain`, except in runs that version 0.1.0 recorded. */
#define LINEAGE                                                                                              \
    "json_patch((SELECT json_group_object(source.task, source.id) FROM task_runs AS source WHERE source.id " \
    "IN "                                                                                                    \
    "(SELECT value FROM json_each(run.sheet, '$.materials_from'))), coalesce(run.sheet -> '$.chain', '{}'))"
/* What a run left, or its id once it is gone. */
#define CONTENT_OF(id) "coalesce((SELECT sheet -> '$.work.files' FROM task_runs WHERE id = " id "), " id ")"
#define COLUMNS "SELECT run.id, run.task, run.agent, " FILES " AS files_json, " LINEAGE " AS lineage_json"
#define COMPLETED " FROM task_runs AS run WHERE run.status = 'completed' AND (?1 IS NULL OR run.caller = ?1)"

Op *task_outputs_by_id_start(const char *owner, const json_t *ids, Then then) {
    return journal_query_start(
        then, COLUMNS COMPLETED " AND run.id IN (SELECT value FROM json_each(?2)) ORDER BY run.number", "sj",
        owner, ids);
}

Op *task_outputs_latest_start(const char *owner, const json_t *tasks, const json_t *lineage, const char *own,
                              Then then) {
    /* The + has it walk back from the newest run, rather than sort all those of the Tasks. */
    return journal_query_start(
        then,
        COLUMNS COMPLETED
        " AND +run.task IN (SELECT value FROM json_each(?2)) AND (run.task = ?4 OR NOT EXISTS ("
        "SELECT 1 FROM json_each(" LINEAGE ") AS theirs, json_each(?3) AS ours"
        " WHERE theirs.key = ours.key AND ours.key != ?4"
        " AND " CONTENT_OF("theirs.value") " != " CONTENT_OF(
            "ours.value") "))"
                          " ORDER BY run.number DESC LIMIT 1",
        "sjjs", owner, tasks, lineage, own);
}

Op *task_outputs_by_content_start(const char *owner, const json_t *files, const json_t *needed,
                                  const char *preferred, Then then) {
    return journal_query_start(
        then,
        COLUMNS ", max(iif(run.id = ?4, 1 << 62, run.number)) AS preference" COMPLETED
                " AND json_array_length(" FILES ") AND NOT EXISTS (SELECT 1 FROM json_each(" FILES ") AS file"
                " WHERE (file.value ->> 'path', file.value ->> 'blake2b') NOT IN (SELECT key, value FROM "
                "json_each(?2)))"
                " GROUP BY run.task, (SELECT group_concat(" CONTENT_OF(
                    "ancestor.value") ")"
                                      " FROM json_each(?3) AS needed CROSS JOIN json_each(" LINEAGE
                                      ") AS ancestor"
                                      " WHERE ancestor.key = needed.value) ORDER BY preference DESC",
        "sjjs", owner, files, needed, preferred);
}
