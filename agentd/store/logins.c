#include "agentd/store/logins.h"

#include <fcntl.h>

#include "agentd/store/internal.h"
#include "lib/base/file.h"
#include "lib/base/sequence.h"
#include "lib/oauth/login.h"

typedef struct {
    Sequence sequence;
    DbQueue *queue;
    DbCall *call; /* runs on the queue's thread */
    char *path;
    Buf text;
} Access;

/* The folder is synced too, as a power cut must not bring back a refresh token that has been spent. */
static Error *write_file(Database *db, void *self) {
    const Access *access = self;
    AUTO(char) dir = path_parent(access->path);
    Error *err = file_write(access->path, buf_text(&access->text), access->text.length, 0600);
    AUTO_FD folder = err ? -1 : open(dir, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    return !err && fsync(folder) < 0 ? error_errno("sync %s", dir) : err;
}

static Error *read_file(Database *db, void *self) {
    Access *access = self;
    AUTO(Error) err = file_read(access->path, 64 * MIB, &access->text);
    return error_is(err, ERR_NOT_FOUND) ? NULL : MOVE(err);
}

static Op *make_call(void *self) {
    Access *access = self;
    return db_queue_call_start(access->queue, access->call, access, NEXT(self));
}

static Op *give_text(void *self) {
    const Buf *text = &((Access *)self)->text;
    return sequence_end(self, NULL, json_textn(buf_text(text), text->length));
}

static void access_clear(void *self) {
    Access *access = self;
    free(access->path);
    buf_clear(&access->text);
}

static Op *access_start(Store *store, DbCall *call, const char *text, Then then) {
    static Step *const steps[] = {make_call, give_text, NULL};
    Access *access = sequence_new(sizeof *access, access_clear, then);
    access->queue = store->front;
    access->call = call;
    access->path = path_join(store->front_dir, LOGINS_FILE);
    buf_puts(&access->text, text);
    return sequence_run(access, steps);
}

Op *store_logins_save_start(Store *store, const char *sealed, Then then) {
    return access_start(store, write_file, sealed, then);
}

Op *store_logins_load_start(Store *store, Then then) {
    return access_start(store, read_file, "", then);
}
