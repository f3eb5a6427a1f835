#include "lib/net/http_socket.h"

#include <fcntl.h>
#include <sys/socket.h>

#include "lib/net/curl_pool.h"

enum { TLS_RECORD_BYTES = 16 * KIB };

Error *http_socket_adopt(CURL **curl, bool is_encrypted, HttpSocket *out) {
    curl_socket_t fd = CURL_SOCKET_BAD;
    curl_easy_getinfo(*curl, CURLINFO_ACTIVESOCKET, &fd);
    if (fd == CURL_SOCKET_BAD)
        return error_new(ERR_UNAVAILABLE, "the connection was closed at once");
    if (!is_encrypted) {
        *out = (HttpSocket){.fd = fcntl(fd, F_DUPFD_CLOEXEC, 0)};
        return out->fd < 0 ? error_errno("keep the connection") : NULL;
    }
    curl_easy_setopt(*curl, CURLOPT_ERRORBUFFER, NULL);
    *out = (HttpSocket){.fd = fd, .tls = MOVE(*curl)};
    /* The record that ended the proxy's reply may hold the server's first bytes, which no poll would report.
     * A first read also keeps libcurl from closing the connection as idle. */
    char record[TLS_RECORD_BYTES];
    ssize_t got = http_socket_receive(out, record, sizeof record);
    if (got > 0)
        buf_add(&out->early, record, (size_t)got);
    return NULL;
}

static ssize_t as_system_call(CURLcode code, size_t count) {
    if (code)
        errno = code == CURLE_AGAIN ? EAGAIN : ECONNRESET;
    return code ? -1 : (ssize_t)count;
}

ssize_t http_socket_send(HttpSocket *socket, const char *data, size_t length) {
    if (!socket->tls)
        return send(socket->fd, data, length, MSG_NOSIGNAL | MSG_DONTWAIT);
    size_t count = 0;
    CURLcode code = curl_easy_send(socket->tls, data, length, &count);
    return as_system_call(code, count);
}

ssize_t http_socket_receive(HttpSocket *socket, char *data, size_t length) {
    if (!socket->tls)
        return recv(socket->fd, data, length, MSG_DONTWAIT);
    size_t count = 0;
    CURLcode code = curl_easy_recv(socket->tls, data, length, &count);
    return as_system_call(code, count);
}

void http_socket_close(HttpSocket *socket) {
    if (socket->tls)
        curl_pool_give(socket->tls);
    else
        fd_close(&socket->fd);
    buf_clear(&socket->early);
    *socket = (HttpSocket){.fd = -1};
}
