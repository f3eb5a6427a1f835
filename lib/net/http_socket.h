/* A connection that http_connect_start() has opened, or any other socket. */
#pragma once

#include <curl/curl.h>

#include "lib/base/base.h"

typedef struct {
    int fd;    /* -1 once closed */
    CURL *tls; /* on the way to an https:// proxy: it encrypts the bytes, and owns `fd` */
    Buf early; /* received already; it comes before all that http_socket_receive() gives */
} HttpSocket;

/* Takes over the connection of a CURLOPT_CONNECT_ONLY transfer. If it needs the handle, `*curl` becomes NULL.
 */
MUST_USE Error *http_socket_adopt(CURL **curl, bool is_encrypted, HttpSocket *out);
/* As send() and recv(), but they never block. After a short send with `tls`, offer the same memory again. */
ssize_t http_socket_send(HttpSocket *socket, const char *data, size_t length);
ssize_t http_socket_receive(HttpSocket *socket, char *data, size_t length);
void http_socket_close(HttpSocket *socket);
