#include "agentd/toolhost/wire.h"

#include <signal.h>

typedef struct {
    char byte;
    struct iovec data;
    struct msghdr header;
    _Alignas(struct cmsghdr) char control[CMSG_SPACE(WIRE_FDS * sizeof(int))];
} Envelope;

static void envelope_init(Envelope *envelope, size_t fd_count) {
    *envelope = (Envelope){.data = {&envelope->byte, 1}};
    envelope->header = (struct msghdr){.msg_iov = &envelope->data,
                                       .msg_iovlen = 1,
                                       .msg_control = envelope->control,
                                       .msg_controllen = CMSG_SPACE(fd_count * sizeof(int))};
}

int wire_send_fds(int link, char kind, const int *fds, size_t count) {
    Envelope envelope;
    envelope_init(&envelope, count);
    envelope.byte = kind;
    *(struct cmsghdr *)envelope.control = (struct cmsghdr){
        .cmsg_len = CMSG_LEN(count * sizeof(int)), .cmsg_level = SOL_SOCKET, .cmsg_type = SCM_RIGHTS};
    memcpy(CMSG_DATA(CMSG_FIRSTHDR(&envelope.header)), fds, count * sizeof(int));
    return (int)sendmsg(link, &envelope.header, MSG_DONTWAIT | MSG_NOSIGNAL);
}

int wire_receive_fds(int link, WirePacket *packet) {
    Envelope envelope;
    envelope_init(&envelope, WIRE_FDS);
    ssize_t got = recvmsg(link, &envelope.header, MSG_DONTWAIT | MSG_CMSG_CLOEXEC);
    struct cmsghdr *rights = got >= 0 ? CMSG_FIRSTHDR(&envelope.header) : NULL;
    *packet = (WirePacket){.kind = envelope.byte};
    if (rights && rights->cmsg_type == SCM_RIGHTS) {
        packet->count = (rights->cmsg_len - CMSG_LEN(0)) / sizeof(int);
        memcpy(packet->fds, CMSG_DATA(rights), packet->count * sizeof(int));
    }
    if (got < 0 || (got > 0 && !(envelope.header.msg_flags & MSG_CTRUNC)))
        return (int)got;
    while (packet->count)
        close(packet->fds[--packet->count]);
    errno = EAGAIN; /* out of descriptors: that packet is lost, and the socket stays open */
    return got ? -1 : 0;
}

static Error *went_away(void) {
    return error_new(ERR_UNAVAILABLE,
                     "the tool host stopped before the call ended, so its outcome is unknown");
}

Error *wire_read_line(int fd, Buf *line, size_t limit, bool *whole) {
    size_t room = MIN(MAX(line->length, 4 * KIB), MIB);
    char *fresh = buf_reserve(line, room);
    ssize_t got = recv(fd, fresh, room, MSG_DONTWAIT);
    *whole = false;
    if (got <= 0)
        return got < 0 && errno == EAGAIN ? NULL : went_away();
    const char *end = memchr(fresh, '\n', (size_t)got);
    buf_resize(line, line->length + (size_t)(end ? end - fresh : got));
    if (line->length > limit)
        return error_new(ERR_TOO_LARGE, "a tool's message is larger than the limit of %s",
                         size_text(limit).text);
    *whole = end;
    return NULL;
}

Error *wire_send_some(int fd, const Buf *text, size_t *sent) {
    ssize_t put = send(fd, text->data + *sent, text->length - *sent, MSG_DONTWAIT | MSG_NOSIGNAL);
    if (put < 0)
        return errno == EAGAIN ? NULL : went_away();
    *sent += (size_t)put;
    return NULL;
}

void wire_add_reply(Buf *line, const Error *err, const json_t *result) {
    AUTO(json_t) reply = err ? json_pack("{s:o, s:i}", "error", error_to_json(err), "kind", err->kind)
                             : json_pack("{s:O?}", "result", result);
    buf_json(line, reply);
    buf_puts(line, "\n");
}

static Error *malformed(void) {
    return error_new(ERR_FAILED, "the tool host sent a malformed reply");
}

Error *wire_parse_reply(const char *line, size_t length, json_t **result) {
    AUTO(json_t) reply = NULL;
    error_free(json_parse(line, length, &reply));
    if (jget(reply, "error")) {
        /* The later kinds steer a run, and a tool must not be able to claim them. */
        json_int_t kind = json_integer_value(jget(reply, "kind"));
        return error_from_json(kind >= 0 && kind < ERR_CANCELLED ? (ErrorKind)kind : ERR_FAILED,
                               jget(reply, "error"));
    }
    if (!json_object_get(reply, "result"))
        return malformed();
    *result = json_incref(jget(reply, "result"));
    return NULL;
}

Error *wire_check_exit(const json_t *result) {
    const json_t *status = jget(result, "status"), *number = status ?: jget(result, "signal");
    json_int_t value = json_integer_value(number);
    bool fits = status ? value >= 0 && value <= UINT8_MAX : value > 0 && value < NSIG;
    return json_object_size(result) == 1 && json_is_integer(number) && fits ? NULL : malformed();
}

Error *wire_address(const char *path, struct sockaddr_un *address) {
    *address = (struct sockaddr_un){.sun_family = AF_UNIX};
    if (strlen(path) >= sizeof address->sun_path)
        return error_new(ERR_INVALID, "the socket path %s is too long", path);
    memcpy(address->sun_path, path, strlen(path));
    return NULL;
}
