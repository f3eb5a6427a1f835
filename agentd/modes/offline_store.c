/* `agentd journal` gives swarmctl the functions of agentd/store/offline.h. KIND is "journal" or "front". It
 * prints {error}, or {users} with those whom only a restored backup knows.
 *   check KIND DIR
 *   inspect STATE_DIR                    prints {has_front_rows}
 *   migrate FRONT_DIR STATE_DIR AGENT
 *   keep KIND DIR FILE
 *   restore KIND DIR FILE AGENT DETAIL   where DETAIL is JSON, and may say "tokens_revoked" */
#include <stdio.h>

#include "agentd/launch/launch.h"
#include "agentd/store/offline.h"

static StoreFile file_named(const char *kind) {
    return text_is(kind, "front") ? STORE_FRONT : STORE_JOURNAL;
}

static Error *restore(char **args, json_t *users) {
    AUTO(json_t) detail = NULL;
    Error *err = json_parse(args[4], strlen(args[4]), &detail);
    OfflineRestore how = {args[2], args[3], detail, jbool(detail, "tokens_revoked")};
    return err ?: offline_restore(file_named(args[0]), args[1], &how, users);
}

static Error *run(int argc, char **argv) {
    AUTO(json_t) users = json_array();
    AUTO(json_t) result = json_pack("{s:O}", "users", users);
    AUTO(Error) err = NULL;
    if (argc == 4 && text_is(argv[1], "check"))
        err = offline_check(file_named(argv[2]), argv[3]);
    else if (argc == 3 && text_is(argv[1], "inspect"))
        jset(result, "has_front_rows", json_boolean(offline_has_front_rows(argv[2])));
    else if (argc == 5 && text_is(argv[1], "migrate"))
        err = offline_migrate(argv[2], argv[3], argv[4]);
    else if (argc == 5 && text_is(argv[1], "keep"))
        err = offline_keep(file_named(argv[2]), argv[3], argv[4]);
    else if (argc == 7 && text_is(argv[1], "restore"))
        err = restore(argv + 2, users);
    else
        return error_new(ERR_INVALID, "agentd journal is for swarmctl backup and restore");
    jset(result, "error", err ? error_to_json(err) : NULL);
    json_dumpf(result, stdout, JSON_COMPACT);
    return NULL;
}

static const Mode journal_mode = {"journal", run};
TABLE_ROW(agentd_modes, journal_mode);
