/* Preloaded into Chromium. It drops its requests whenever an interface comes or goes, as they do all the time
 * beside the container tests; without netlink it takes the network to be steady. */
#include <errno.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

int socket(int domain, int type, int protocol) {
    if (domain != AF_NETLINK)
        return (int)syscall(SYS_socket, domain, type, protocol);
    errno = EAFNOSUPPORT;
    return -1;
}
