#include "swarmctl/terminal/stdin.h"

#include <poll.h>
#include <sys/stat.h>

typedef struct {
    Op op;
    Watch watch;
} InputWait;

bool stdin_is_redirected(void) {
    struct stat about;
    return fstat(STDIN_FILENO, &about) == 0 &&
           (S_ISFIFO(about.st_mode) || S_ISSOCK(about.st_mode) || S_ISREG(about.st_mode));
}

bool stdin_is_ready(int ms) {
    return poll(&(struct pollfd){.fd = STDIN_FILENO, .events = POLLIN}, 1, ms) == 1;
}

static void input_came(uint32_t events, void *op) {
    op_finish(op, NULL, NULL);
}

static void wait_clear(void *self) {
    watch_clear(&((InputWait *)self)->watch);
}

Error *stdin_wait(uint64_t ms) {
    static const OpType type = {.size = sizeof(InputWait), .clear = wait_clear};
    if (stdin_is_ready(0))
        return NULL;
    InputWait *wait = op_new(&type, AWAITED);
    watch_set(&wait->watch, STDIN_FILENO, EPOLLIN, input_came, wait);
    return AWAIT(NULL, op_limit(&wait->op, ms, error_new(ERR_TIMEOUT, "stdin is silent")));
}

Error *stdin_read_some(Buf *text, bool *ended) {
    Error *err = stdin_wait(0);
    if (err)
        return err;
    ssize_t got = read(STDIN_FILENO, buf_reserve(text, 64 * KIB), 64 * KIB);
    buf_resize(text, text->length + (size_t)MAX(got, 0));
    *ended = !got;
    return got < 0 ? error_errno("read stdin") : NULL;
}

Error *stdin_read_all(Buf *text, size_t limit) {
    Error *err = NULL;
    for (bool ended = false; !err && !ended;) {
        if (text->length > limit)
            return error_new(ERR_TOO_LARGE, "stdin holds more than the limit of %s", size_text(limit).text);
        err = stdin_read_some(text, &ended);
    }
    return err;
}
