#include "swarmctl/backup/carryover.h"

#include "lib/base/file.h"
#include "lib/net/url.h"
#include "lib/spec/journal.h"
#include "swarmctl/backup/backup.h"
#include "swarmctl/home/home.h"
#include "swarmctl/terminal/output.h"

/* Two kinds of file for each agent: what is kept, and an empty one if some of its past could not be read. */
#define KEPT "db"
#define UNREAD "unread"

static char *folder_of(const Carryover *carryover) {
    AUTO(char) home = agentfile_home();
    return xformat("%s/restoring/%s", home, carryover->swarm);
}

static char *file_of(const Carryover *carryover, const char *agent, const char *kind) {
    AUTO(char) folder = folder_of(carryover);
    AUTO(char) escaped = url_escape(agent);
    return xformat("%s/%s.%s", folder, escaped, kind);
}

static Error *collect_one(const Carryover *carryover, const json_t *pool, const char *agent) {
    AUTO(char) folder = folder_of(carryover);
    AUTO(char) kept = file_of(carryover, agent, KEPT);
    AUTO(char) unread = file_of(carryover, agent, UNREAD);
    AUTO_JOURNAL_COPY copy = {0};
    AUTO_FD fd = -1;
    const Storage *storage = NULL;
    Error *fatal = backup_storage(jstr(pool, "runtime"), &storage) ?: journal_copy_begin(&copy, folder) ?: file_scratch(folder, &fd);
    if (fatal)
        return fatal;
    bool had_kept = access(kept, F_OK) == 0;
    AUTO(Error) err = storage->save(&(Stored){pool, agent, PART_JOURNAL, NULL}, fd);
    if (error_is(err, ERR_NOT_FOUND) && (had_kept || !jget(jget(pool, "agents"), agent)))
        return NULL;
    err = err ?: tarball_unpack(fd, PART_JOURNAL, copy.dir) ?: journal_copy_keep(&copy, kept);
    if (err && !had_kept)
        unlink(kept);
    AUTO(char) set_aside = path_join(copy.dir, JOURNAL_SET_ASIDE);
    if (!err && access(set_aside, F_OK) == 0)
        return file_write(unread, "", 0, 0600);
    if (!err || error_is(err, ERR_INTERRUPTED))
        return MOVE(err);
    output(stderr, YELLOW, "warning: nothing is kept of the present journal of %s: %s\n", agent,
           err->message);
    return file_write(unread, "", 0, 0600);
}

Error *carryover_collect(const Carryover *carryover, const json_t *pool) {
    Error *err = NULL;
    EACH_MEMBER(jget(carryover->manifest, "agents"), name, agent)
        err = err ?: collect_one(carryover, pool, name);
    return err;
}

Error *carryover_apply(const Carryover *carryover, const char *agent, const JournalCopy *copy) {
    AUTO(char) kept = file_of(carryover, agent, KEPT);
    AUTO(char) unread = file_of(carryover, agent, UNREAD);
    bool has_kept = access(kept, F_OK) == 0, revokes = access(unread, F_OK) == 0;
    AUTO(json_t) detail = json_pack("{s:O, s:O, s:b, s:b}", "swarm", jget(carryover->manifest, "swarm"),
                                    "as_of", jget(carryover->manifest, "created_at"), "accounts_kept",
                                    has_kept, "tokens_revoked", revokes);
    return journal_copy_restore(copy, has_kept ? kept : "", agent, detail,
                                revokes ? carryover->revoked : carryover->unchanged);
}

Error *carryover_delete(const Carryover *carryover) {
    AUTO(char) folder = folder_of(carryover);
    return dir_remove(folder);
}
