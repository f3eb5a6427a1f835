#include "swarmctl/backup/snapshot.h"

#include "swarmctl/swarm/swarm.h"

/* An agent syncs its journal before it answers, behind whatever else waits for the disk. */
enum { ANSWER_MS = 30000, RENEW_MS = 15000, ATTEMPTS = 3 };

struct Snapshot {
    const Pool *pool;
    json_t *ids; /* by agent */
    Timer renewal;
};

static Op *tell_all_start(const Snapshot *snapshot, const char *method) {
    Op *all = op_all(false, AWAITED);
    EACH_OF(snapshot->pool->agents, agent) {
        const char *name = agent->name;
        const char *id = text_is(method, "POST") ? NULL : jstr_or(snapshot->ids, name, "none");
        AUTO(char) path = id ? xformat("/snapshots/%s", id) : xstrdup("/snapshots");
        swarm_try_start(snapshot->pool, name,
                        &(HttpRequest){.method = method, .url = path, .timeout_ms = ANSWER_MS},
                        op_all_slot(all));
    }
    return all;
}

static Error *tell_all(Snapshot *snapshot, const char *method) {
    AUTO(json_t) answers = NULL;
    Error *err = AWAIT(&answers, tell_all_start(snapshot, method));
    size_t index = 0;
    EACH_OF(snapshot->pool->agents, agent) {
        const char *name = agent->name;
        const json_t *answer = json_array_get(answers, index++);
        jset(snapshot->ids, name, json_incref(jget(answer, "id")));
        if (!err)
            err =
                error_remedy(error_wrap(swarm_try_fault(answer, ERR_FAILED), "agent %s", name),
                             "again once swarmctl status shows every agent healthy, or after swarmctl down");
    }
    return err;
}

/* If one is lost, snapshot_end() finds out. */
static void renew(void *user) {
    Snapshot *snapshot = user;
    tell_all_start(snapshot, "PUT");
    timer_set(&snapshot->renewal, RENEW_MS, renew, snapshot);
}

Error *snapshot_take(const Pool *pool, Snapshot **out) {
    Snapshot *snapshot = xalloc(sizeof *snapshot);
    *snapshot = (Snapshot){.pool = pool, .ids = json_object()};
    Error *err = NULL;
    /* One agent may stop waiting for a slow one. */
    for (int i = 0; i < ATTEMPTS && (!i || (err && text_is(err->code, "snapshot_lost"))); i++) {
        error_free(err);
        err = tell_all(snapshot, "POST") ?: tell_all(snapshot, "PUT");
    }
    if (err) {
        error_free(snapshot_end(snapshot));
        return err;
    }
    timer_set(&snapshot->renewal, RENEW_MS, renew, snapshot);
    *out = snapshot;
    return NULL;
}

Error *snapshot_end(Snapshot *snapshot) {
    if (!snapshot)
        return NULL;
    timer_clear(&snapshot->renewal);
    Error *err = tell_all(snapshot, "DELETE");
    json_decref(snapshot->ids);
    free(snapshot);
    return err;
}
