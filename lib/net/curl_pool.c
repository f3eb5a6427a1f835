#include "lib/net/curl_pool.h"

#include "lib/base/base.h"

enum { SPARE_HANDLES = 64, IDLE_CONNECTIONS = 256 };

static struct {
    CURLM *multi;
    CurlEnded *ended;
    Timer timer;
    Soon soon;
    CURL *spare[SPARE_HANDLES];
    size_t spare_count;
} pool;

typedef struct {
    Watch watch;
    curl_socket_t fd;
} Socket;

static void drive(curl_socket_t fd, int events) {
    int count;
    curl_multi_socket_action(pool.multi, fd, events, &count);
    for (CURLMsg *message; (message = curl_multi_info_read(pool.multi, &count));) {
        char *transfer;
        curl_easy_getinfo(message->easy_handle, CURLINFO_PRIVATE, &transfer);
        pool.ended(transfer, message->data.result);
    }
}

static void socket_ready(uint32_t events, void *user) {
    drive(((Socket *)user)->fd, (events & (EPOLLIN | EPOLLHUP) ? CURL_CSELECT_IN : 0) |
                                    (events & EPOLLOUT ? CURL_CSELECT_OUT : 0) |
                                    (events & EPOLLERR ? CURL_CSELECT_ERR : 0));
}

static int socket_changed(CURL *curl, curl_socket_t fd, int what, void *user, void *assigned) {
    Socket *socket = assigned;
    if (what == CURL_POLL_REMOVE) {
        if (socket)
            watch_clear(&socket->watch);
        free(socket);
        return 0;
    }
    if (!socket) {
        socket = xalloc(sizeof *socket);
        socket->fd = fd;
        curl_multi_assign(pool.multi, fd, socket);
    }
    watch_set(&socket->watch, fd, (what & CURL_POLL_IN ? EPOLLIN : 0) | (what & CURL_POLL_OUT ? EPOLLOUT : 0),
              socket_ready, socket);
    return 0;
}

static void time_is_up(void *user) {
    drive(CURL_SOCKET_TIMEOUT, 0);
}

static int timer_changed(CURLM *multi, long ms, void *user) {
    if (ms > 0)
        timer_set(&pool.timer, (uint64_t)ms, time_is_up, NULL);
    else if (ms == 0)
        soon_set(&pool.soon, time_is_up, NULL);
    else
        timer_clear(&pool.timer);
    return 0;
}

CURL *curl_pool_take(void) {
    if (!pool.multi) {
        curl_global_init(CURL_GLOBAL_DEFAULT);
        pool.multi = curl_multi_init();
        curl_multi_setopt(pool.multi, CURLMOPT_SOCKETFUNCTION, socket_changed);
        curl_multi_setopt(pool.multi, CURLMOPT_TIMERFUNCTION, timer_changed);
        curl_multi_setopt(pool.multi, CURLMOPT_MAXCONNECTS, (long)IDLE_CONNECTIONS);
    }
    return pool.spare_count ? pool.spare[--pool.spare_count] : curl_easy_init();
}

void curl_pool_run(CURL *curl, CurlEnded *ended) {
    pool.ended = ended;
    curl_multi_add_handle(pool.multi, curl);
}

void curl_pool_give(CURL *curl) {
    curl_multi_remove_handle(pool.multi, curl);
    curl_easy_setopt(curl, CURLOPT_SHARE, NULL); /* a reset would keep it */
    if (pool.spare_count == SPARE_HANDLES) {
        curl_easy_cleanup(curl);
        return;
    }
    curl_easy_reset(curl);
    pool.spare[pool.spare_count++] = curl;
}
