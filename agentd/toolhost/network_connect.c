/* Invariants:
 *
 * - Every notification is answered once. Whatever cannot be read or understood is left to the kernel.
 * - The calling thread waits until the proxy has decided and connected, even if its socket does not block. So
 *   connect() tells the truth: a refused or closed port never looks open.
 * - A tool's own server on the loopback comes before the host's on the same port.
 * - The tool host is under the filter too, and would wait for itself in a plain connect().
 */
#include "agentd/toolhost/network_connect.h"

#include <arpa/inet.h>
#include <fcntl.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <netinet/tcp.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/un.h>
#include <sys/xattr.h>

#include "lib/base/base64.h"
#include "lib/base/file.h"

enum { CALLER_CHECK_MS = 1000, REPLY_HEAD_MAX = 1024, USER_MAX = 128 };

typedef union {
    struct sockaddr any;
    struct sockaddr_in v4;
    struct sockaddr_in6 v6;
    struct sockaddr_storage storage;
} Address;

/* The filter lets an address of this length through. The kernel takes it, and no program has cause to use it.
 */
enum { OWN_ADDRESS_LENGTH = sizeof(struct sockaddr_storage) - 1 };

static Address loopback_address(int family, int port) {
    Address address = {.storage = {0}};
    if (family == AF_INET)
        address.v4 = (struct sockaddr_in){AF_INET, htons(port), {htonl(INADDR_LOOPBACK)}, {0}};
    else
        address.v6 = (struct sockaddr_in6){AF_INET6, htons(port), .sin6_addr = in6addr_loopback};
    return address;
}

static int connect_unseen(int fd, const Address *address) {
    return connect(fd, &address->any, OWN_ADDRESS_LENGTH);
}

int connect_own_loopback(int fd, int family, int port) {
    Address address = loopback_address(family, port);
    return connect_unseen(fd, &address);
}

/* A connect() that waits for the proxy. */
typedef struct {
    int notifications;
    uint64_t id;
    int number, flags; /* of the caller's descriptor */
    int fd;
    Buf request, reply;
    Watch watch;
    Timer check;
} Redirect;

static void respond(int notifications, uint64_t id, int failure, uint32_t flags) {
    ioctl(notifications, SECCOMP_IOCTL_NOTIF_SEND,
          &(struct seccomp_notif_resp){.id = id, .error = -failure, .flags = flags});
}

static void redirect_end(Redirect *redirect, int failure) {
    watch_clear(&redirect->watch);
    timer_clear(&redirect->check);
    fd_close(&redirect->fd);
    respond(redirect->notifications, redirect->id, failure, 0);
    buf_clear(&redirect->request);
    buf_clear(&redirect->reply);
    free(redirect);
}

/* Nothing tells us when the caller has been killed, and a question about its host may wait for hours. */
static void check_caller(void *user) {
    Redirect *redirect = user;
    if (ioctl(redirect->notifications, SECCOMP_IOCTL_NOTIF_ID_VALID, &redirect->id) < 0)
        redirect_end(redirect, EINTR);
    else
        timer_set(&redirect->check, CALLER_CHECK_MS, check_caller, redirect);
}

/* These return an errno, or 0. */
static int hand_over(const Redirect *redirect) {
    struct seccomp_notif_addfd added = {.id = redirect->id,
                                        .flags = SECCOMP_ADDFD_FLAG_SETFD,
                                        .srcfd = (uint32_t)redirect->fd,
                                        .newfd = (uint32_t)redirect->number,
                                        .newfd_flags = redirect->flags & O_CLOEXEC};
    fcntl(redirect->fd, F_SETFL, redirect->flags & O_NONBLOCK);
    return ioctl(redirect->notifications, SECCOMP_IOCTL_NOTIF_ADDFD, &added) < 0 ? ENETUNREACH : 0;
}

static int failure_in(const char *head) {
    switch (strtol(strchrnul(head, ' '), NULL, 10)) {
    case 200:
        return 0;
    case 403:
        return EACCES;
    case 504:
        return ETIMEDOUT;
    default:
        return ECONNREFUSED;
    }
}

/* A byte at a time, since what follows the head is the program's. */
static void read_reply(uint32_t events, void *user) {
    Redirect *redirect = user;
    Buf *reply = &redirect->reply;
    while (reply->length < REPLY_HEAD_MAX && !text_ends_with(buf_text(reply), "\r\n\r\n")) {
        char byte;
        ssize_t got = recv(redirect->fd, &byte, 1, 0);
        if (got < 0 && errno == EAGAIN)
            return;
        if (got <= 0) {
            redirect_end(redirect, ECONNREFUSED);
            return;
        }
        buf_add(reply, &byte, 1);
    }
    redirect_end(redirect, failure_in(buf_text(reply)) ?: hand_over(redirect));
}

static void send_request(uint32_t events, void *user) {
    Redirect *redirect = user;
    const Buf *request = &redirect->request;
    if (send(redirect->fd, request->data, request->length, MSG_NOSIGNAL) == (ssize_t)request->length)
        watch_set(&redirect->watch, redirect->fd, EPOLLIN, read_reply, redirect);
    else
        redirect_end(redirect, ECONNREFUSED);
}

/* The user in a program's proxy variable says which call started it. */
static bool add_authorization(Buf *request, pid_t pid) {
    static const char variable[] = "http_proxy=http://";
    AUTO(char) path = xformat("/proc/%d/environ", pid);
    AUTO_BUF variables = {0};
    error_free(file_read(path, MIB, &variables));
    const char *user = memmem(buf_text(&variables), variables.length, variable, strlen(variable));
    user = user ? user + strlen(variable) : "";
    size_t length = strcspn(user, "@");
    if (!user[length] || length > USER_MAX)
        return false;
    buf_puts(request, "Proxy-Authorization: Basic ");
    base64_add_encoded(request, user, length);
    buf_puts(request, "\r\n");
    return true;
}

static int descriptor_flags(pid_t pid, int number) {
    AUTO(char) path = xformat("/proc/%d/fdinfo/%d", pid, number);
    AUTO_BUF info = {0};
    error_free(file_read(path, 4 * KIB, &info));
    const char *flags = strstr(buf_text(&info), "flags:");
    return flags ? (int)strtol(flags + strlen("flags:"), NULL, 8) : 0;
}

static void redirect_start(const Interceptor *interceptor, const struct seccomp_notif *call, int family,
                           const Destination *destination) {
    Redirect *redirect = xalloc(sizeof *redirect);
    *redirect = (Redirect){.notifications = interceptor->notifications,
                           .id = call->id,
                           .number = (int)call->data.args[0],
                           .flags = descriptor_flags((pid_t)call->pid, (int)call->data.args[0]),
                           .fd = socket(family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0)};
    DestinationText target = destination_text(destination);
    buf_printf(&redirect->request, "CONNECT %s HTTP/1.1\r\nHost: %s\r\nTransparent: 1\r\n", target.text,
               target.text);
    if (!add_authorization(&redirect->request, (pid_t)call->pid)) /* it may have dropped its variables */
        add_authorization(&redirect->request, getsid((pid_t)call->pid));
    buf_puts(&redirect->request, "\r\n");
    Address proxy = loopback_address(family, interceptor->proxy_port);
    if (family == AF_INET6)
        inet_pton(AF_INET6, "::ffff:127.0.0.1", &proxy.v6.sin6_addr);
    setsockopt(redirect->fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    setsockopt(redirect->fd, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int)); /* see has_own_server() */
    if (connect_unseen(redirect->fd, &proxy) < 0 && errno != EINPROGRESS) {
        redirect_end(redirect, redirect->fd < 0 ? ENOBUFS : errno);
        return;
    }
    watch_set(&redirect->watch, redirect->fd, EPOLLOUT, send_request, redirect);
    timer_set(&redirect->check, CALLER_CHECK_MS, check_caller, redirect);
}

/* Among sockets that allow reuse, only one that listens keeps another from binding its port. */
static bool has_own_server(int port) {
    static const int families[] = {AF_INET, AF_INET6};
    for (size_t i = 0; i < COUNT(families); i++) {
        Address address = loopback_address(families[i], port);
        AUTO_FD fd = socket(families[i], SOCK_STREAM | SOCK_CLOEXEC, 0);
        setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int));
        if (bind(fd, &address.any, sizeof address) < 0 && errno == EADDRINUSE)
            return true;
    }
    return false;
}

static bool leaves_tool_host(const Interceptor *interceptor, const Destination *destination) {
    if (text_is(destination->host, "0.0.0.0") || text_is(destination->host, "::"))
        return false;
    if (!destination_is_loopback(destination))
        return true;
    EACH_ITEM(interceptor->host_ports, port)
        if (!json_integer_value(port) || json_integer_value(port) == destination->port)
            return !has_own_server(destination->port);
    return false;
}

/* Through /proc, which unlike process_vm_readv() never waits for a page that the program itself supplies. */
static bool read_destination(const struct seccomp_notif *call, Destination *destination) {
    Address address = {.storage = {0}};
    AUTO(char) path = xformat("/proc/%u/mem", call->pid);
    AUTO_FD memory = open(path, O_RDONLY | O_CLOEXEC);
    size_t length = MIN((socklen_t)call->data.args[2], sizeof address.v6);
    if (pread(memory, &address, length, (off_t)call->data.args[1]) != (ssize_t)length)
        return false;
    bool is_v4 = address.any.sa_family == AF_INET;
    char host[INET6_ADDRSTRLEN];
    if (!inet_ntop(address.any.sa_family, is_v4 ? (void *)&address.v4.sin_addr : &address.v6.sin6_addr, host,
                   sizeof host))
        return false;
    AUTO(Error) invalid = destination_parse(host, ntohs(address.v4.sin_port), destination);
    return !invalid && destination->port;
}

/* 0 for any other descriptor. */
static int tcp_family(const struct seccomp_notif *call) {
    AUTO(char) path = xformat("/proc/%u/fd/%d", call->pid, (int)call->data.args[0]);
    char protocol[32] = "";
    getxattr(path, "system.sockprotoname", protocol, sizeof protocol - 1);
    if (text_is(protocol, "TCPv6"))
        return AF_INET6;
    return text_is(protocol, "TCP") ? AF_INET : 0;
}

static void connect_called(uint32_t events, void *user) {
    const Interceptor *interceptor = user;
    struct seccomp_notif call = {0};
    if (ioctl(interceptor->notifications, SECCOMP_IOCTL_NOTIF_RECV, &call) < 0)
        return;
    Destination destination;
    bool leaves = read_destination(&call, &destination) && leaves_tool_host(interceptor, &destination);
    int family = leaves ? tcp_family(&call) : 0;
    if (!family) {
        respond(interceptor->notifications, call.id, 0, SECCOMP_USER_NOTIF_FLAG_CONTINUE);
        return;
    }
    struct in_addr address = {0};
    inet_pton(AF_INET, destination.host, &address);
    const char *name = stand_ins_name(interceptor->stand_ins, address);
    /* The program resolved that name here, but the host's server may listen on either address. */
    if (words_have("127.0.0.1 ::1", destination.host))
        name = "localhost";
    if (name)
        snprintf(destination.host, sizeof destination.host, "%s", name);
    redirect_start(interceptor, &call, family, &destination);
}

/* The architecture is not checked: another's call of the same number names no TCP socket, and so goes on. */
static int install_filter(unsigned long flags) {
    enum { LOW_HALF = __BYTE_ORDER__ == __ORDER_BIG_ENDIAN__ ? sizeof(uint32_t) : 0 };
    struct sock_filter steps[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_connect, 0, 4),
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, args[2]) + LOW_HALF),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, OWN_ADDRESS_LENGTH, 2, 0),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, sizeof(struct sockaddr_un), 1, 0),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_USER_NOTIF),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    };
    flags |= SECCOMP_FILTER_FLAG_NEW_LISTENER | SECCOMP_FILTER_FLAG_SPEC_ALLOW;
    return (int)syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, flags,
                        &(struct sock_fprog){COUNT(steps), steps});
}

Error *interceptor_start(Interceptor *interceptor) {
    prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
    /* From Linux 5.19, a handled signal need not interrupt the wait, which few callers would expect. */
    int fd = install_filter(SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV);
    if (fd < 0 && errno == EINVAL)
        fd = install_filter(0);
    if (fd < 0)
        return error_errno("install a seccomp filter");
    interceptor->notifications = fd;
    watch_set(&interceptor->watch, fd, EPOLLIN, connect_called, interceptor);
    return NULL;
}
