#include <netdb.h>
#include <sys/socket.h>
#include <systemd/sd-daemon.h>

#include "lib/net/http_server.h"

typedef struct addrinfo AddressInfo;
DEFINE_AUTO(AddressInfo, freeaddrinfo)

Error *http_listen(const char *address, int *fd) {
    if (sd_listen_fds(true) > 0) {
        *fd = SD_LISTEN_FDS_START;
        return NULL;
    }
    const char *colon = strrchr(address, ':');
    AUTO(char) host = colon ? xstrndup(address, (size_t)(colon - address)) : NULL;
    AUTO(AddressInfo) found = NULL;
    AddressInfo hints = {.ai_socktype = SOCK_STREAM, .ai_flags = AI_NUMERICHOST | AI_NUMERICSERV};
    if (!host || getaddrinfo(host, colon + 1, &hints, &found))
        return error_new(ERR_INVALID, "\"%s\" is not an address and port", address);
    int listener = socket(found->ai_family, SOCK_STREAM | SOCK_CLOEXEC, 0), on = 1;
    if (listener < 0 || setsockopt(listener, SOL_SOCKET, SO_REUSEADDR, &on, sizeof on) < 0 ||
        bind(listener, found->ai_addr, found->ai_addrlen) < 0 || listen(listener, SOMAXCONN) < 0) {
        Error *err = error_errno("listen on %s", address);
        fd_close(&listener);
        return err;
    }
    *fd = listener;
    return NULL;
}

int http_listener_port(int listener) {
    struct sockaddr_storage address;
    socklen_t length = sizeof address;
    char port[NI_MAXSERV];
    if (getsockname(listener, (struct sockaddr *)&address, &length) < 0 ||
        getnameinfo((struct sockaddr *)&address, length, NULL, 0, port, sizeof port, NI_NUMERICSERV))
        return 0;
    return (int)strtol(port, NULL, 10);
}
