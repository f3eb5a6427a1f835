#include "swarmctl/swarm/pool.h"

#include <dirent.h>
#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>

#include "lib/base/file.h"
#include "swarmctl/home/home.h"
#include "swarmctl/terminal/output.h"

enum { LOCK_POLL_MS = 20, LOCK_WAIT_MS = 60000 };

static char *folder_path(const char *folder) {
    AUTO(char) home = agentfile_home();
    return path_join(home, folder);
}

static char *pools_path(bool running) {
    return folder_path(running ? "pools" : "stopped");
}

static char *pool_path(const char *swarm, bool running) {
    AUTO(char) dir = pools_path(running);
    return xformat("%s/%s.json", dir, swarm);
}

static bool is_whole(const json_t *pool) {
    static const char *const keys[] = {"owner", "file", "folder", "entry", "runtime", "token", "seed"};
    for (size_t i = 0; i < COUNT(keys); i++)
        if (!jstr(pool, keys[i]))
            return false;
    return jint(pool, "format") == POOL_FORMAT && json_is_object(jget(pool, "agents"));
}

static Error *read_from(const char *swarm, bool running, json_t **out) {
    AUTO(char) path = pool_path(swarm, running);
    AUTO(json_t) pool = NULL;
    AUTO(Error) err = file_read_json(path, &pool);
    if (err && !error_is(err, ERR_NOT_FOUND) && !error_is(err, ERR_INVALID))
        return MOVE(err);
    if (jint(pool, "format") > POOL_FORMAT)
        return error_remedy(error_new(ERR_FAILED, "%s has format %lld, but this swarmctl reads format %d",
                                      path, (long long)jint(pool, "format"), POOL_FORMAT),
                            "use the later swarmctl that wrote it");
    json_object_set_new(pool, "running", json_boolean(running));
    *out = is_whole(pool) && jstr_is(pool, "swarm", swarm) ? MOVE(pool) : NULL;
    return NULL;
}

Error *pool_read(const char *swarm, json_t **pool) {
    return read_from(swarm, true, pool) ?: *pool ? NULL : read_from(swarm, false, pool);
}

json_t *pool_list(void) {
    json_t *pools = json_array();
    AUTO(json_t) seen = json_object();
    for (int running = 1; running >= 0; running--) {
        AUTO(char) dir = pools_path(running);
        struct dirent **entries = NULL;
        int count = scandir(dir, &entries, NULL, alphasort);
        for (int i = 0; i < count; i++) {
            const char *file = entries[i]->d_name;
            AUTO(char) swarm = text_ends_with(file, ".json") ? xstrndup(file, strlen(file) - 5) : NULL;
            json_t *pool = NULL;
            if (swarm && !jget(seen, swarm))
                error_free(read_from(swarm, running, &pool));
            if (pool) {
                json_array_append_new(pools, pool);
                json_object_set_new(seen, swarm, json_true());
            }
            free(entries[i]);
        }
        free(entries);
    }
    return pools;
}

static Error *delete_from(const char *swarm, bool running) {
    AUTO(char) path = pool_path(swarm, running);
    return unlink(path) < 0 && errno != ENOENT ? error_errno("remove %s", path) : NULL;
}

Error *pool_write(const json_t *pool) {
    const char *swarm = jstr(pool, "swarm");
    bool running = jbool(pool, "running");
    AUTO(char) dir = pools_path(running);
    AUTO(char) path = pool_path(swarm, running);
    AUTO(char) other = pool_path(swarm, !running);
    AUTO(json_t) saved = NULL;
    Error *err = dir_create(dir, 0700);
    /* Which folder it is in says whether it runs, so that `down` works on a full disk. */
    if (!err && access(path, F_OK) < 0)
        rename(other, path);
    err = err ?: delete_from(swarm, !running) ?: read_from(swarm, running, &saved);
    return err || json_equal(saved, pool) ? err : file_write_json(path, pool, 0600);
}

Error *pool_delete(const char *swarm) {
    AUTO(char) files = home_files_folder(swarm);
    return dir_remove(files) ?: delete_from(swarm, true) ?: delete_from(swarm, false);
}

char *pool_describe_changes(const json_t *changes) {
    AUTO(json_t) parts = json_array();
    EACH_MEMBER(jget(changes, "added"), name, added)
        json_array_append_new(parts, json_textf("added %s", name));
    EACH_ITEM(jget(changes, "removed"), name)
        json_array_append_new(parts, json_textf("removed %s", json_string_value(name)));
    EACH_MEMBER(jget(changes, "models"), name, model)
        json_array_append_new(parts, json_textf("%s uses %s", name, json_string_value(model)));
    return text_list(parts);
}

struct PoolLock {
    char *path;
    int fd;
};

/* A holder removes the file as it lets go, so a lock counts only if the file still has its name. */
static Error *try_lock(const char *path, int *out) {
    AUTO_FD fd = open(path, O_RDWR | O_CREAT | O_CLOEXEC, 0600);
    struct stat file;
    if (fd < 0 || flock(fd, LOCK_EX | LOCK_NB) < 0)
        return errno == EWOULDBLOCK ? NULL : error_errno("lock %s", path);
    if (fstat(fd, &file) == 0 && file.st_nlink) {
        *out = fd;
        fd = -1;
    }
    return NULL;
}

Error *pool_lock(const char *swarm, PoolLock **lock) {
    AUTO(char) dir = folder_path("locks");
    AUTO(char) path = path_join(dir, swarm);
    int fd = -1;
    Error *err = dir_create(dir, 0700) ?: try_lock(path, &fd);
    if (!err && fd < 0)
        output_progress("Waiting for another swarmctl that is changing %s", swarm);
    for (uint64_t deadline = clock_monotonic_ms() + LOCK_WAIT_MS; !err && fd < 0;) {
        if (clock_monotonic_ms() > deadline)
            return error_remedy(error_new(ERR_BUSY, "another swarmctl is still changing %s", swarm),
                                "let it finish, or interrupt it");
        err = AWAIT(NULL, op_sleep(LOCK_POLL_MS, AWAITED)) ?: try_lock(path, &fd);
    }
    if (!err) {
        *lock = xalloc(sizeof **lock);
        **lock = (PoolLock){MOVE(path), fd};
    }
    return err;
}

void pool_unlock(PoolLock *lock) {
    if (!lock)
        return;
    unlink(lock->path);
    close(lock->fd);
    free(lock->path);
    free(lock);
}
