/* `agentd transfer SECRET HOST:PORT BUSYBOX DIR PART` moves the folder DIR/PART to or from swarmctl, which in
 * a cluster cannot reach a node's volumes otherwise. SECRET is a file of {token, tls}.
 *   GET /       {empty}, or why tar failed
 *   GET /tar    the folder; the reply breaks off if tar fails
 *   PUT /tar    fills it
 * It serves one transfer to one caller, so it may block. File names go to that caller, never to a log. */
#include <dirent.h>
#include <fcntl.h>
#include <ftw.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/wait.h>

#include "agentd/launch/launch.h"
#include "lib/base/file.h"
#include "lib/base/id.h"
#include "lib/net/http_server.h"

enum { BLOCK_BYTES = 64 * 1024, STDERR_BYTES = 300, IDLE_MS = 120000, OPEN_FOLDERS = 64 };

static struct {
    const char *busybox, *part;
    Id token_hash;
    pid_t tar;
    int pipe, tar_stderr;
    Error *fault;
    Timer idle;
    bool stopping;
} transfer;

static void stop(void *unused) {
    transfer.stopping = true;
}

static void asked_to_stop(uint32_t number, void *unused) {
    stop(NULL);
}

/* A swarmctl that was killed must not leave the port open. */
static void restart_idle_timer(void) {
    timer_set(&transfer.idle, IDLE_MS, stop, NULL);
}

static Error *start_tar(bool packing) {
    int ends[2];
    if (transfer.tar)
        return error_new(ERR_CONFLICT, "its one transfer has been made");
    transfer.tar_stderr = memfd_create("stderr", MFD_CLOEXEC);
    if (transfer.tar_stderr < 0 || pipe2(ends, O_CLOEXEC) < 0 || (transfer.tar = fork()) < 0)
        return error_errno("start tar");
    if (!transfer.tar) {
        dup2(ends[packing], packing ? STDOUT_FILENO : STDIN_FILENO);
        dup2(transfer.tar_stderr, STDERR_FILENO);
        execl(transfer.busybox, "tar", packing ? "-c" : "-x", "--numeric-owner",
              packing ? transfer.part : NULL, NULL);
        _exit(EXIT_FAILURE);
    }
    close(ends[packing]);
    transfer.pipe = ends[!packing];
    return NULL;
}

static Error *end_tar(void) {
    int status;
    close(transfer.pipe);
    if (waitpid(transfer.tar, &status, 0) >= 0 && !status)
        return NULL;
    char printed[STDERR_BYTES + 1] = "";
    AUTO_BUF line = {0};
    bool has_printed = pread(transfer.tar_stderr, printed, STDERR_BYTES, 0) > 0;
    text_add_excerpt(&line, has_printed ? printed : "tar failed", STDERR_BYTES);
    return error_new(ERR_FAILED, "%s", buf_text(&line));
}

static bool send_archive(Buf *out, void *exchange) {
    restart_idle_timer();
    ssize_t got = read(transfer.pipe, buf_reserve(out, BLOCK_BYTES), BLOCK_BYTES);
    buf_resize(out, out->length + (size_t)MAX(got, 0));
    if (got > 0)
        return true;
    transfer.fault = end_tar();
    if (transfer.fault)
        exchange_abort(exchange);
    return transfer.fault;
}

static int chown_link(const char *path, const struct stat *found, int kind, struct FTW *position) {
    static struct stat top;
    if (!position->level)
        top = *found;
    return kind == FTW_SL ? lchown(path, top.st_uid, top.st_gid) : 0;
}

/* busybox's tar gives an owner to everything but links. All of a part has one owner. */
static Error *chown_links(void) {
    return nftw(transfer.part, chown_link, OPEN_FOLDERS, FTW_PHYS) ? error_errno("give links their owner")
                                                                   : NULL;
}

static Error *sync_part(void) {
    AUTO_FD folder = open(transfer.part, O_RDONLY | O_CLOEXEC);
    return folder < 0 || syncfs(folder) < 0 ? error_errno("write the volume") : NULL;
}

static void reply(Exchange *exchange, Error *err, bool empty) {
    AUTO(json_t) body = json_pack("{s:b}", "empty", empty);
    if (err)
        exchange_reply_error(exchange, err);
    else
        exchange_reply_json(exchange, 200, body);
}

static size_t receive_archive(const char *data, size_t length, void *exchange) {
    restart_idle_timer();
    if (length) /* if tar has gone, its status says why */
        error_free(fd_write_all(transfer.pipe, "tar", data, length));
    else
        reply(exchange, end_tar() ?: chown_links() ?: sync_part(), false);
    return length;
}

static bool is_empty(void) {
    DIR *folder = opendir(transfer.part);
    bool empty = folder;
    for (struct dirent *entry; empty && (entry = readdir(folder));)
        empty = text_is(entry->d_name, ".") || text_is(entry->d_name, "..");
    if (folder)
        closedir(folder);
    return empty;
}

static Error *admit(Exchange *exchange, void *unused) {
    const char *token = exchange_bearer(exchange);
    if (!token || !text_is(id_hash_text(token).text, transfer.token_hash.text))
        return error_new(ERR_UNAUTHENTICATED, "that is not this transfer's token");
    exchange_vouch(exchange);
    restart_idle_timer();
    if (text_is(exchange_method(exchange), "PUT"))
        exchange_defer_body(exchange);
    return NULL;
}

static void handle(Exchange *exchange) {
    bool packing = !text_is(exchange_method(exchange), "PUT"),
         moves = text_is(exchange_path(exchange), "/tar");
    Error *err = error_copy(transfer.fault);
    if (!err && moves)
        err = start_tar(packing);
    if (err || !moves)
        reply(exchange, err, is_empty());
    else if (packing)
        exchange_stream(exchange, 200, "application/x-tar", send_archive, exchange);
    else
        exchange_take_body(exchange, receive_archive, exchange);
}

static void release(void *state) {
}

static Error *run(int argc, char **argv) {
    static const HttpService service = {admit, handle, release, 0};
    static Watch termination;
    if (argc != 6)
        return error_new(ERR_INVALID, "usage: agentd transfer SECRET HOST:PORT BUSYBOX DIR PART");
    AUTO(json_t) secret = NULL;
    int listener = -1;
    Error *err = file_read_json(argv[1], &secret);
    if (!err && chdir(argv[4]) < 0)
        err = error_errno("enter %s", argv[4]);
    if (err || !jstr(secret, "token"))
        return err ?: error_new(ERR_INVALID, "%s has no token", argv[1]);
    transfer.token_hash = id_hash_text(jstr(secret, "token"));
    transfer.busybox = argv[3];
    transfer.part = argv[5];
    watch_signal(&termination, SIGTERM, asked_to_stop, NULL);
    restart_idle_timer();
    err = http_use_tls(jget(secret, "tls")) ?: http_listen(argv[2], &listener) ?: http_serve(listener, &service, NULL);
    if (!err)
        loop_run_until(&transfer.stopping);
    return err;
}

static const Mode transfer_mode = {"transfer", run};
TABLE_ROW(agentd_modes, transfer_mode);
