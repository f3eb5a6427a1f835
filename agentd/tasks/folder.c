/* The daemon's side; folder_host.c is the tool host's. */
#include "agentd/tasks/folder.h"

#include <fcntl.h>

#include "agentd/toolhost/toolhost.h"
#include "lib/base/redact.h"
#include "lib/net/body_pipe.h"

enum { BLOCK_BYTES = 128 * 1024 };

char *folder_of(const char *id) {
    return xformat("%s/" TASK_RUNS_FOLDER "/%s", toolhost_workspace() ?: "", id);
}

/* Takes `params`. */
static Op *ask(const char *method, const char *id, json_t *params, int input, int output, Then then) {
    AUTO(json_t) all = params ?: json_object();
    AUTO(char) folder = folder_of(id);
    jset(all, "folder", json_text(folder));
    return toolhost_pipe_start(method, all, input, output, then);
}

Op *folder_make_start(const char *id, Then then) {
    return ask("tasks.make", id, NULL, -1, -1, then);
}

Op *folder_remove_start(const char *id, Then then) {
    return ask("tasks.remove", id, NULL, -1, -1, then);
}

Op *folder_unpack_start(const Agent *agent, const char *id, int fd, Then then) {
    const Limits *limits = &agent->settings->limits;
    json_t *params = json_pack("{s:I, s:I}", "max_bytes", (json_int_t)limits->max_zip_bytes, "max_entries",
                               (json_int_t)limits->max_zip_entries);
    return ask("tasks.unpack", id, params, fd, -1, then);
}

Op *folder_list_start(const char *id, const json_t *hashed, Then then) {
    return ask("tasks.list", id, json_pack("{s:O*}", "hashed", hashed), -1, -1, then);
}

Op *folder_send_start(const char *id, const TaskFiles *files, bool as_zip, int fd, Then then) {
    json_t *list = json_array();
    EACH_OF(*files, file)
        json_array_append_new(list, rows_write(&task_file_rows, file));
    return ask("tasks.send", id, json_pack("{s:o, s:b}", "files", list, "as_zip", as_zip), -1, fd, then);
}

/* Only the daemon knows the secrets, so the file passes through it. */
typedef struct {
    Op op;
    char *path;
    int fd;
    Watch watch;
    Buf window;
    json_t *file; /* once the tool host has sent all of it */
} Scan;

static void finish_if_whole(Scan *scan) {
    if (scan->file && scan->fd < 0)
        op_finish(&scan->op, NULL, MOVE(scan->file));
}

static void scan_block(uint32_t events, void *self) {
    Scan *scan = self;
    Buf *window = &scan->window;
    ssize_t got = read(scan->fd, buf_reserve(window, BLOCK_BYTES), BLOCK_BYTES);
    buf_resize(window, window->length + (size_t)MAX(got, 0));
    if (redact_finds(window->data, window->length)) {
        Error *err = error_new(ERR_FAILED, "the output %s holds a secret, so it is withheld", scan->path);
        op_finish(&scan->op, error_code(err, "secret_in_output"), NULL);
    }
    buf_consume(window, window->length - MIN(window->length, redact_longest()));
    if (got && !op_stopped(&scan->op))
        return;
    watch_clear(&scan->watch);
    fd_close(&scan->fd);
    finish_if_whole(scan);
}

static void file_sent(Error *err, json_t *file, void *self) {
    Scan *scan = self;
    scan->file = file;
    if (err)
        op_finish(&scan->op, error_code(err, "missing_output"), NULL);
    finish_if_whole(scan);
}

static void scan_clear(void *self) {
    Scan *scan = self;
    watch_clear(&scan->watch);
    fd_close(&scan->fd);
    buf_clear(&scan->window);
    json_decref(scan->file);
    free(scan->path);
}

Op *folder_verify_start(const char *id, const char *path, Then then) {
    static const OpType type = {.size = sizeof(Scan), .clear = scan_clear};
    int ends[2];
    Error *err = body_pipe_open(ends);
    if (err)
        return op_return(err, NULL, then);
    Scan *scan = op_new(&type, then);
    scan->path = xstrdup(path);
    scan->fd = ends[0];
    fcntl(scan->fd, F_SETFL, O_NONBLOCK);
    watch_set(&scan->watch, scan->fd, EPOLLIN, scan_block, scan);
    ask("tasks.verify", id, json_pack("{s:s}", "path", path), -1, ends[1], THEN(scan, file_sent));
    return &scan->op;
}
