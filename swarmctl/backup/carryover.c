#include "swarmctl/backup/carryover.h"

#include "lib/base/file.h"
#include "lib/net/url.h"
#include "swarmctl/backup/backup.h"
#include "swarmctl/home/home.h"
#include "swarmctl/terminal/output.h"

/* Two kinds of file for each journal and for the front store: what is kept, and an empty one if some of its
 * past could not be read. */
#define KEPT "db"
#define UNREAD "unread"

static char *folder_of(const Carryover *carryover) {
    AUTO(char) home = agentfile_home();
    return xformat("%s/restoring/%s", home, carryover->swarm);
}

/* `agent` is NULL for the front store, whose name here is one that escaping never gives. */
static char *file_of(const Carryover *carryover, const char *agent, const char *kind) {
    AUTO(char) folder = folder_of(carryover);
    AUTO(char) escaped = agent ? url_escape(agent) : xstrdup("@front");
    return xformat("%s/%s.%s", folder, escaped, kind);
}

static bool has_file(const Carryover *carryover, const char *agent, const char *kind) {
    AUTO(char) path = file_of(carryover, agent, kind);
    return access(path, F_OK) == 0;
}

/* Why the present part cannot be had goes to `*fault`; the result is for faults of this machine. */
static Error *fetch(const Carryover *carryover, const Pool *pool, const char *agent, StoreCopy *copy,
                    Error **fault) {
    AUTO(char) folder = folder_of(carryover);
    AUTO_FD fd = -1;
    const Storage *storage = NULL;
    Error *err = backup_storage(pool->runtime, &storage) ?: store_copy_begin(copy, folder) ?: file_scratch(folder, &fd);
    Stored stored = pool_stored(pool, agent, copy->part);
    if (!err)
        *fault = storage->save(&stored, fd) ?: tarball_unpack(fd, copy->part, copy->dir);
    return err;
}

/* Takes `fault`, which says why there is nothing to read in `copy`. */
static Error *keep(const Carryover *carryover, const char *agent, const StoreCopy *copy, bool is_expected,
                   Error *fault) {
    AUTO(Error) err = fault;
    AUTO(char) kept = file_of(carryover, agent, KEPT);
    AUTO(char) unread = file_of(carryover, agent, UNREAD);
    bool had_kept = has_file(carryover, agent, KEPT);
    if (error_is(err, ERR_NOT_FOUND) && (had_kept || !is_expected))
        return NULL;
    err = err ?: store_copy_keep(copy, kept);
    if (err && !had_kept)
        unlink(kept);
    AUTO(char) set_aside = path_join(copy->dir, store_copy_set_aside_file(copy));
    if (!err && access(set_aside, F_OK) == 0)
        return file_write(unread, "", 0, 0600);
    if (!err || error_is(err, ERR_INTERRUPTED))
        return MOVE(err);
    output(stderr, YELLOW, "warning: nothing is kept of the present %s%s: %s\n",
           agent ? "journal of " : "front store", agent ?: "", err->message);
    return file_write(unread, "", 0, 0600);
}

/* The accounts may still be in the entry agent's `journal`, and so may the starts of its last runs. */
static Error *collect_front(const Carryover *carryover, const Pool *pool, const StoreCopy *journal,
                            bool has_journal) {
    AUTO_STORE_COPY front = {.part = PART_FRONT};
    Error *fault = NULL, *err = fetch(carryover, pool, NULL, &front, &fault);
    if (err)
        return err;
    if (error_is(fault, ERR_NOT_FOUND) && has_journal)
        error_free(MOVE(fault));
    fault = fault ?: store_copy_migrate(&front, journal, pool->entry);
    return keep(carryover, NULL, &front, pool->agents.count > 0, fault);
}

static Error *collect_agent(const Carryover *carryover, const Pool *pool, const char *agent) {
    AUTO_STORE_COPY journal = {.part = PART_JOURNAL};
    AUTO(Error) fault = NULL;
    Error *err = fetch(carryover, pool, agent, &journal, &fault);
    if (!err && text_is(pool->entry, agent) && !error_is(fault, ERR_INTERRUPTED))
        err = collect_front(carryover, pool, &journal, !fault);
    return err ?: keep(carryover, agent, &journal, pool_agent(pool, agent), MOVE(fault));
}

Error *carryover_collect(const Carryover *carryover, const Pool *pool) {
    Error *err = collect_agent(carryover, pool, pool->entry);
    EACH_MEMBER(carryover->manifest->agents, name, agent)
        if (!err && !text_is(pool->entry, name))
            err = collect_agent(carryover, pool, name);
    return err;
}

Error *carryover_apply(const Carryover *carryover, const char *agent, const StoreCopy *copy) {
    /* A restore that version 0.1.0 left unfinished has kept the accounts under the entry agent's name. */
    bool is_left_over = !agent && !has_file(carryover, NULL, KEPT) && !has_file(carryover, NULL, UNREAD);
    const char *source = is_left_over ? carryover->manifest->entry : agent;
    AUTO(char) kept = file_of(carryover, source, KEPT);
    bool has_kept = has_file(carryover, source, KEPT), revokes = has_file(carryover, source, UNREAD);
    AUTO(json_t) detail =
        json_pack("{s:s, s:s, s:b, s:b}", "swarm", carryover->manifest->swarm, "as_of",
                  carryover->manifest->created_at, "accounts_kept", has_kept, "tokens_revoked", revokes);
    /* The entry agent's restore is audited once, in the front store, which knows what became of the accounts.
     */
    const char *audited = agent ?: carryover->manifest->entry;
    if (text_is(agent, carryover->manifest->entry))
        audited = "";
    return store_copy_restore(copy, has_kept ? kept : "", audited, detail,
                              revokes ? carryover->revoked : carryover->unchanged);
}

Error *carryover_delete(const Carryover *carryover) {
    AUTO(char) folder = folder_of(carryover);
    return dir_remove(folder);
}
