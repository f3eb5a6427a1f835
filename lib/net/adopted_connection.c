/* A connection that someone else accepted, as an Op. It finishes only when libmicrohttpd has let go of the
 * socket, so to end it early the socket is shut down. Its exchanges are its children. */
#include "lib/net/exchange.h"
#include "lib/net/tls_identity.h"

static void adopted_clear(void *self) {
    AdoptedConnection *adopted = self;
    if (adopted->identity)
        gnutls_certificate_free_credentials(adopted->identity);
}

static void shut_down(void *self) {
    AdoptedConnection *adopted = self;
    watch_clear(&adopted->hangup);
    shutdown(adopted->fd, SHUT_RDWR);
    if (adopted->exchange)
        exchange_abort(adopted->exchange);
}

/* libmicrohttpd misses that while the connection is suspended, or when it comes with the last bytes. */
static void hung_up(uint32_t events, void *self) {
    shut_down(self);
}

void adopted_connection_opened(AdoptedConnection *adopted, struct MHD_Connection *connection) {
    adopted->fd = connection_socket(connection);
    watch_set(&adopted->hangup, adopted->fd, EPOLLRDHUP, hung_up, adopted);
    if (adopted->identity)
        gnutls_credentials_set(
            MHD_get_connection_info(connection, MHD_CONNECTION_INFO_GNUTLS_SESSION)->tls_session,
            GNUTLS_CRD_CERTIFICATE, adopted->identity);
}

void adopted_connection_closed(AdoptedConnection *adopted) {
    watch_clear(&adopted->hangup);
    adopted->fd = -1;
    op_finish(&adopted->op, error_copy(adopted->op.cancelled), NULL);
}

Op *http_server_adopt_start(HttpServer *server, int fd, const char *certificate, const char *key, Then then) {
    static const OpType type = {
        .size = sizeof(AdoptedConnection), .clear = adopted_clear, .cancel = shut_down};
    AdoptedConnection *adopted = op_new(&type, then);
    adopted->fd = -1;
    adopted->user = then.user;
    Error *err = certificate ? tls_identity_new(certificate, key, &adopted->identity) : NULL;
    if (err)
        close(fd);
    else
        http_server_add(server, fd, adopted);
    if (adopted->fd < 0)
        op_finish(&adopted->op, err ?: error_new(ERR_UNAVAILABLE, "there is no room for another connection"),
                  NULL);
    return &adopted->op;
}
