#include "swarmctl/client/download.h"

#include <fcntl.h>
#include <stdio.h>

#include "lib/base/file.h"

Error *download_write(const char *path, Error *(*fill)(int fd, void *user), void *user) {
    AUTO(char) folder = strchr(path, '/') ? path_parent(path) : xstrdup(".");
    AUTO(char) draft = xformat("%s/.%s.part", folder, id_new().text);
    Error *err = dir_create(folder, 0777);
    if (err)
        return err;
    AUTO_FD fd = open(draft, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
    err = fd < 0 ? error_errno("write %s", path) : fill(fd, user);
    if (!err && rename(draft, path) < 0)
        err = error_errno("write %s", path);
    if (err)
        unlink(draft);
    return err;
}

typedef struct {
    Op op;
    const char *path;
    int fd;
} Saving;

static Error *data_arrived(const char *data, size_t length, void *self) {
    const Saving *saving = self;
    return fd_write_all(saving->fd, saving->path, data, length);
}

typedef struct {
    const Client *client;
    const char *route, *path;
} Download;

static Error *fetch(int fd, void *user) {
    static const OpType type = {.size = sizeof(Saving)};
    const Download *wanted = user;
    Saving *saving = op_new(&type, AWAITED);
    saving->path = wanted->path;
    saving->fd = fd;
    swarm_request_start(wanted->client->pool, NULL,
                        &(HttpRequest){.url = wanted->route, .on_data = data_arrived},
                        THEN(saving, op_forward));
    return AWAIT(NULL, &saving->op);
}

Error *download(const Client *client, const char *route, const char *path) {
    return download_write(path, fetch, &(Download){client, route, path});
}
