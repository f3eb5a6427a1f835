/* Reads and follows the two log files that a supervisor keeps. */
#include <fcntl.h>
#include <sys/stat.h>

#include "lib/base/file.h"
#include "lib/base/log.h"
#include "lib/spec/supervisor.h"
#include "swarmctl/runtime/process/process.h"

enum { POLL_MS = 50 };

typedef struct {
    Op op;
    LogRequest request; /* only its numbers and callback outlive the start call */
    char *path, *launch_path;
    int fd;
    Buf unread;
    bool reached_since;
    Timer timer;
} Reader;

static void read_more(Reader *reader) {
    if (reader->fd >= 0)
        error_free(fd_read_all(reader->fd, reader->path, 4 * (size_t)SUPERVISOR_LOG_BYTES, &reader->unread));
}

/* A line without a time of its own, such as a crash report's, goes with the one before it. */
static bool is_recent(Reader *reader, const char *line, size_t length) {
    const char *time = reader->reached_since ? NULL : log_time_of(line, length);
    if (time)
        reader->reached_since = memcmp(time, time_text(reader->request.since_ms).text, LOG_TIME_LENGTH) >= 0;
    return reader->reached_since;
}

static void deliver(Reader *reader) {
    const char *start = buf_text(&reader->unread), *line = start, *end = start + reader->unread.length;
    for (const char *newline; (newline = memchr(line, '\n', (size_t)(end - line))); line = newline + 1)
        if (!op_stopped(&reader->op) && is_recent(reader, line, (size_t)(newline - line)))
            reader->request.on_line(line, (size_t)(newline - line), reader->op.then.user);
    buf_consume(&reader->unread, (size_t)(line - start));
}

static void keep_last_lines(Buf *text, int64_t count) {
    size_t length = text->length;
    for (const char *newline; (newline = memrchr(buf_text(text), '\n', length)); count--) {
        length = (size_t)(newline - text->data);
        if (!count) {
            buf_consume(text, length + 1);
            return;
        }
    }
}

static bool was_rotated(const Reader *reader) {
    struct stat named, held;
    return stat(reader->path, &named) == 0 && (fstat(reader->fd, &held) < 0 || named.st_ino != held.st_ino);
}

static void poll_log(void *user) {
    Reader *reader = user;
    bool removed = access(reader->launch_path, F_OK) < 0, rotated = was_rotated(reader);
    read_more(reader);
    deliver(reader);
    if (rotated) {
        fd_close(&reader->fd);
        reader->fd = open(reader->path, O_RDONLY | O_CLOEXEC);
    }
    if (removed || !reader->request.follow)
        op_finish(&reader->op, NULL, NULL);
    else
        timer_set(&reader->timer, rotated ? 0 : POLL_MS, poll_log, reader);
}

static void reader_clear(void *self) {
    Reader *reader = self;
    timer_clear(&reader->timer);
    fd_close(&reader->fd);
    buf_clear(&reader->unread);
    free(reader->path);
    free(reader->launch_path);
}

Op *process_logs_start(const LogRequest *request, Then then) {
    static const OpType type = {.size = sizeof(Reader), .clear = reader_clear};
    Reader *reader = op_new(&type, then);
    AUTO(char) dir = process_agent_dir(request->swarm, request->agent);
    AUTO(char) old_path = path_join(dir, SUPERVISOR_OLD_LOG);
    reader->request = *request;
    reader->reached_since = !request->since_ms;
    reader->path = path_join(dir, SUPERVISOR_LOG);
    reader->launch_path = path_join(dir, SUPERVISOR_LAUNCH);
    error_free(file_read(old_path, 4 * (size_t)SUPERVISOR_LOG_BYTES, &reader->unread));
    reader->fd = open(reader->path, O_RDONLY | O_CLOEXEC);
    read_more(reader);
    if (request->tail >= 0)
        keep_last_lines(&reader->unread, request->tail);
    timer_set(&reader->timer, 0, poll_log, reader);
    return &reader->op;
}
