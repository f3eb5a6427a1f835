/* What the files of the HTTP server share. Everyone else uses http_server.h. */
#pragma once

#include <gnutls/gnutls.h>
#include <microhttpd.h>

#include "lib/net/http_server.h"

struct Exchange {
    Op op;
    HttpServer *server;
    void *user;                        /* for admit() */
    struct MHD_Connection *connection; /* NULL once it has gone */
    LIST_ENTRY(Exchange) link;
    const char *method, *path;
    char *target;
    Buf body;
    size_t received;    /* of the body, even if it is dropped */
    int64_t held_bytes; /* for memory_hold() */
    Error *refusal;     /* the reply, once the body has been dropped */
    BodyPriority priority;
    bool admitted, handled, too_large, suspended;
    int status;
    struct MHD_Response *response;
    json_t *headers;
    struct {
        ExchangePull *pull;
        void *user;
        Buf pending;
        size_t sent;
        bool ended, broken, is_mid_line;
        Timer heartbeat;
    } stream;
    struct {
        bool is_on, has_begun;
        ExchangeTake *take;
        void *user;
    } deferred;
    Watch hangup;
    max_align_t state[];
};

/* Until exchange_wake(). */
void exchange_suspend(Exchange *exchange);
/* Has the server look at its connections soon. */
void http_server_wake(HttpServer *server);

typedef struct {
    Op op;
    int fd;             /* -1 unless it is open */
    Exchange *exchange; /* its current one, or NULL */
    void *user;
    gnutls_certificate_credentials_t identity;
    Watch hangup;
} AdoptedConnection;
void adopted_connection_opened(AdoptedConnection *adopted, struct MHD_Connection *connection);
/* Before its socket is closed. */
void adopted_connection_closed(AdoptedConnection *adopted);
/* Takes `fd`. `adopted` is NULL for the server that listens. */
void http_server_add(HttpServer *server, int fd, AdoptedConnection *adopted);

int connection_socket(struct MHD_Connection *connection);
/* The caller clears it. */
Buf http_error_body(const Error *err);
