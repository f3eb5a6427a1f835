#include "swarmctl/backup/store_copy.h"

#include "lib/base/capture.h"
#include "lib/base/file.h"
#include "lib/spec/journal.h"
#include "swarmctl/home/programs.h"
#include "swarmctl/runtime/storage.h"

Error *store_copy_begin(StoreCopy *copy, const char *parent) {
    AUTO(char) pattern = path_join(parent, ".journal-XXXXXX");
    Error *err = dir_create(parent, 0700);
    if (err || !mkdtemp(pattern))
        return err ?: error_errno("create a folder in %s", parent);
    copy->dir = realpath(pattern, NULL);
    return copy->dir ? NULL : error_errno("open %s", pattern);
}

void store_copy_clear(StoreCopy *copy) {
    if (copy->dir)
        error_free(dir_remove(copy->dir));
    free(MOVE(copy->dir));
}

const char *store_copy_file(const StoreCopy *copy) {
    return text_is(copy->part, PART_FRONT) ? FRONT_STORE_FILE : JOURNAL_FILE;
}

const char *store_copy_set_aside_file(const StoreCopy *copy) {
    return text_is(copy->part, PART_FRONT) ? FRONT_STORE_SET_ASIDE : JOURNAL_SET_ASIDE;
}

/* `argv[0]` is filled in here. `out` may be NULL. */
static Error *run_agentd(const char **argv, json_t **out) {
    AUTO(char) agentd = NULL;
    AUTO_BUF printed = {0};
    AUTO(json_t) result = NULL;
    Error *err = programs_find_agentd(&agentd);
    argv[0] = agentd;
    err = err ?: capture_output((char *const *)argv, environ, "", &printed)
              ?: json_parse(buf_text(&printed), printed.length, &result);
    if (jget(result, "error"))
        return error_from_json(ERR_FAILED, jget(result, "error"));
    if (out)
        *out = MOVE(result);
    return err;
}

Error *store_copy_has_front_rows(const StoreCopy *journal, bool *has_rows) {
    AUTO(json_t) result = NULL;
    Error *err = run_agentd((const char *[]){NULL, "journal", "inspect", journal->dir, NULL}, &result);
    *has_rows = jbool(result, "has_front_rows");
    return err;
}

Error *store_copy_check(const StoreCopy *copy) {
    return run_agentd((const char *[]){NULL, "journal", "check", copy->part, copy->dir, NULL}, NULL);
}

Error *store_copy_migrate(const StoreCopy *front, const StoreCopy *journal, const char *agent) {
    return run_agentd((const char *[]){NULL, "journal", "migrate", front->dir, journal->dir, agent, NULL},
                      NULL);
}

Error *store_copy_keep(const StoreCopy *copy, const char *file) {
    return run_agentd((const char *[]){NULL, "journal", "keep", copy->part, copy->dir, file, NULL}, NULL);
}

Error *store_copy_restore(const StoreCopy *copy, const char *file, const char *agent, const json_t *detail,
                          json_t *users) {
    AUTO(char) text = json_compact(detail);
    AUTO(json_t) result = NULL;
    Error *err = run_agentd(
        (const char *[]){NULL, "journal", "restore", copy->part, copy->dir, file, agent, text, NULL},
        &result);
    json_array_extend(users, jget(result, "users"));
    return err;
}
