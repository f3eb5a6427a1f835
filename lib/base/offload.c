#include "lib/base/offload.h"

#include <pthread.h>
#include <sys/eventfd.h>

#include "lib/base/base.h"

typedef struct Offload {
    Op op;
    TAILQ_ENTRY(Offload) link;
    bool is_queued;
    OffloadJob *job;
    void *input;
    Error *error;
    json_t *result;
    pthread_t thread;
    int ended_fd;
    Watch ended;
} Offload;

/* The first has the thread. */
static TAILQ_HEAD(, Offload) queue = TAILQ_HEAD_INITIALIZER(queue);

static void *work(void *user) {
    Offload *offload = user;
    offload->error = offload->job(offload->input, &offload->result);
    json_release_spares();
    eventfd_write(offload->ended_fd, 1);
    return NULL;
}

static void finish(Offload *offload) {
    TAILQ_REMOVE(&queue, offload, link);
    offload->is_queued = false;
    watch_clear(&offload->ended);
    fd_close(&offload->ended_fd);
    if (offload->op.cancelled) {
        error_free(offload->error);
        json_decref(MOVE(offload->result));
        offload->error = error_copy(offload->op.cancelled);
    }
    op_finish(&offload->op, offload->error, offload->result);
}

static void begin_next(void);

static void thread_ended(uint32_t events, void *user) {
    Offload *offload = user;
    pthread_join(offload->thread, NULL);
    finish(offload);
    begin_next();
}

static void begin_next(void) {
    for (Offload *offload; (offload = TAILQ_FIRST(&queue)); finish(offload)) {
        offload->ended_fd = eventfd(0, EFD_CLOEXEC);
        if (watch_set(&offload->ended, offload->ended_fd, EPOLLIN, thread_ended, offload) &&
            pthread_create(&offload->thread, NULL, work, offload) == 0)
            return;
        /* With no descriptor or thread to be had, a stall is better than a failure. */
        offload->error = offload->job(offload->input, &offload->result);
    }
}

static void cancel(void *self) {
    Offload *offload = self;
    if (offload->is_queued && offload != TAILQ_FIRST(&queue))
        finish(offload);
}

Op *offload_start(OffloadJob *job, void *input, Then then) {
    static const OpType type = {.size = sizeof(Offload), .cancel = cancel};
    Offload *offload = op_new(&type, then);
    offload->job = job;
    offload->input = input;
    offload->ended_fd = -1;
    offload->is_queued = true;
    TAILQ_INSERT_TAIL(&queue, offload, link);
    if (offload == TAILQ_FIRST(&queue))
        begin_next();
    return &offload->op;
}
