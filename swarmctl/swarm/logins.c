/* Invariant: a file of waiting sign-ins is deleted only once the front door has saved them. Delivering one
 * twice does no harm, as logins_put() keeps the later state. */
#include "swarmctl/swarm/logins.h"

#include "lib/base/file.h"
#include "lib/spec/toolsets.h"
#include "swarmctl/archive/tarball.h"
#include "swarmctl/home/home.h"
#include "swarmctl/runtime/runtime.h"
#include "swarmctl/swarm/swarm.h"
#include "swarmctl/terminal/output.h"

/* The front door waits for a refresh that is under way, and an agent for two handshakes. */
enum { ANSWER_MS = 70000, READ_BYTES = 16384 };

/* The last is the one to write. A swarm's default name is not known before its first `up`, so that file has
 * none; but --name may have given the same name. */
static TextList queue_paths(const Pool *pool) {
    AUTO(char) home = agentfile_home();
    TextList paths = {0};
    if (pool->owner && pool->swarm)
        *LIST_ADD(paths) = xformat("%s/logins/%s-%s.json", home, pool->owner, pool->swarm);
    if (pool->owner && !pool->named)
        *LIST_ADD(paths) = xformat("%s/logins/%s.json", home, pool->owner);
    return paths;
}

static Error *add_queued(const Pool *pool, Logins *logins) {
    AUTO_TEXTS paths = queue_paths(pool);
    EACH_OF(paths, path) {
        AUTO(json_t) json = NULL;
        AUTO_LOGINS queued = {0};
        AUTO(Error) err = file_read_json(*path, &json) ?: rows_read(&logins_table, json, &queued);
        if (error_is(err, ERR_INVALID))
            output(stderr, YELLOW, "warning: %s is damaged, so its sign-ins are not used\n", *path);
        else if (err && !error_is(err, ERR_NOT_FOUND))
            return MOVE(err);
        logins_put_all(logins, &queued);
    }
    return NULL;
}

static Error *write_queue(const Pool *pool, const Logins *logins) {
    AUTO_TEXTS paths = queue_paths(pool);
    const char *path = paths.items[paths.count - 1];
    AUTO(char) folder = path_parent(path);
    AUTO(json_t) json = rows_write(&logins_table, logins);
    return dir_create(folder, 0700) ?: file_write_json(path, json, 0600);
}

Error *logins_queue(const Pool *pool, const Login *login) {
    AUTO_LOGINS queued = {0};
    Error *err = add_queued(pool, &queued);
    logins_put(&queued, login);
    return error_wrap(err ?: write_queue(pool, &queued), "keep the sign-in");
}

char *logins_seal_queued(const Pool *pool) {
    AUTO_LOGINS queued = {0};
    error_free(add_queued(pool, &queued)); /* logins_deliver() reports it */
    return queued.all.count ? logins_seal(&queued, pool->token) : NULL;
}

Error *logins_discard(const Pool *pool) {
    AUTO_TEXTS paths = queue_paths(pool);
    EACH_OF(paths, path)
        if (unlink(*path) < 0 && errno != ENOENT)
            return error_errno("remove %s", *path);
    return NULL;
}

static Error *read_entry(Tarball *reader, Buf *text) {
    for (;;) {
        la_ssize_t got = archive_read_data(reader, buf_reserve(text, READ_BYTES), READ_BYTES);
        if (got <= 0)
            return tarball_check(reader, got);
        buf_resize(text, text->length + (size_t)got);
    }
}

static Error *read_stored(const Pool *pool, Logins *out) {
    const Runtime *runtime = NULL;
    Stored front = pool_stored(pool, NULL, PART_FRONT);
    AUTO(char) home = agentfile_home();
    AUTO_FD fd = -1;
    AUTO(Tarball) reader = NULL;
    AUTO_BUF sealed = {0};
    AUTO(Error) err = runtime_find(pool->runtime, &runtime) ?: file_scratch(home, &fd) ?: runtime->storage->save(&front, fd);
    if (error_is(err, ERR_NOT_FOUND))
        return NULL;
    err = err ?: tarball_open(fd, &reader);
    for (TarEntry *entry; !err && !(err = tarball_next(reader, &entry)) && entry;)
        if (text_is(archive_entry_pathname(entry), PART_FRONT "/" LOGINS_FILE))
            err = read_entry(reader, &sealed);
    if (!err) /* the front door would not use them either */
        error_free(logins_unseal(buf_text(&sealed), pool->token, out));
    return MOVE(err);
}

/* Fills `*out` with what the front door had before it took in `given` (or NULL). */
static Error *exchange(const Pool *pool, const Logins *given, Logins *out) {
    AUTO(char) sealed = given ? logins_seal(given, pool->token) : NULL;
    AUTO(json_t) body = sealed ? json_pack("{s:s}", "sealed", sealed) : NULL;
    AUTO(json_t) reply = NULL;
    HttpRequest request = {
        .method = given ? "PATCH" : "GET", .url = "/logins", .json = body, .timeout_ms = ANSWER_MS};
    return AWAIT(&reply, swarm_request_start(pool, NULL, &request, AWAITED))
               ?: logins_unseal(jstr_or(reply, "sealed", ""), pool->token, out);
}

Error *logins_read(const Pool *pool, Logins *out) {
    AUTO(Error) unanswered = pool->running ? exchange(pool, NULL, out) : NULL;
    if (error_is(unanswered, ERR_INTERRUPTED))
        return MOVE(unanswered);
    Error *err = pool->runtime && (!pool->running || unanswered) ? read_stored(pool, out) : NULL;
    return error_wrap(err ?: add_queued(pool, out), "read the swarm's sign-ins");
}

static Error *tell_agents(const Pool *pool, const Logins *changed, TextList *errors) {
    AUTO(json_t) body = json_pack("{s:[]}", "urls");
    EACH_OF(changed->all, login)
        json_array_append_new(jget(body, "urls"), json_text(login->url));
    HttpRequest request = {.url = "/logins/changed", .json = body, .timeout_ms = ANSWER_MS};
    AUTO(json_t) answers = NULL;
    Op *all = op_all(false, AWAITED);
    EACH_OF(pool->agents, agent)
        swarm_try_start(pool, agent->name, &request, op_all_slot(all));
    Error *err = AWAIT(&answers, all);
    EACH_ITEM(answers, answer) {
        const char *agent = pool->agents.items[answer_index].name;
        AUTO(Error) fault = swarm_try_fault(answer, ERR_UNAVAILABLE);
        if (fault)
            output(stderr, YELLOW, "warning: %s learns of the change when it next starts: %s\n", agent,
                   fault->message);
        EACH_ITEM(errors ? jget(answer, "errors") : NULL, error)
            text_list_add_once(errors, json_string_value(error) ?: "");
    }
    return err;
}

Error *logins_deliver(const Pool *pool, Logins *former, TextList *errors) {
    AUTO_LOGINS queued = {0};
    AUTO_LOGINS unwanted = {0};
    Error *err = add_queued(pool, &queued);
    if (!err && queued.all.count)
        err = exchange(pool, &queued, former ?: &unwanted) ?: tell_agents(pool, &queued, errors) ?: logins_discard(pool);
    return error_wrap(err, "give the swarm its sign-ins");
}

static bool may_have_logins(const Pool *pool) {
    EACH_OF(pool->agents, agent)
        EACH_OF(agent->stores, store)
            if (text_after(*store, LOGIN_STORE_PREFIX))
                return true;
    return false;
}

void logins_collect(const Pool *pool) {
    AUTO_LOGINS logins = {0};
    if (!may_have_logins(pool))
        return;
    AUTO(Error) err = read_stored(pool, &logins) ?: add_queued(pool, &logins);
    if (!err && logins.all.count)
        err = write_queue(pool, &logins);
    if (err)
        output(stderr, YELLOW, "warning: could not take along the sign-ins to MCP servers: %s\n",
               err->message);
}
