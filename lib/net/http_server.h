/* An HTTP server on the loop. */
#pragma once

#include "lib/net/headers.h"

/* One request and its reply. It starts with an Op, which ends when the reply has been sent or the client has
 * gone: work started under it is cancelled then, and the Exchange outlives that work. */
typedef struct Exchange Exchange;

typedef struct {
    /* Sees the head alone. An error is the reply, and the body goes unread. */
    Error *(*admit)(Exchange *exchange, void *user);
    /* Sees the whole request, and replies now or later. */
    void (*handle)(Exchange *exchange);
    /* Releases what admit() left in exchange_state(). */
    void (*release)(void *state);
    size_t state_size;
} HttpService;

/* `address` is "HOST:PORT". Descriptor 3 is used instead if the socket was passed in, as systemd does. */
MUST_USE Error *http_listen(const char *address, int *fd);
/* 0 unless it is a TCP socket. */
int http_listener_port(int listener);
/* Before http_serve(): {certificate, key, names, public?: {certificate, key}}, in PEM. A client that asks for
 * none of `names` gets the public one. */
MUST_USE Error *http_use_tls(const json_t *tls);
bool http_serves_tls(void);
/* Takes `fd`, and gives `user` to admit(). A process listens with one server at a time. */
MUST_USE Error *http_serve(int fd, const HttpService *service, void *user);
void http_set_body_limit(size_t bytes);
/* Drops every connection; their Ops end on the next turns of the loop. */
void http_serve_stop(void);

/* A further server, for connections that someone else has accepted and answers for. Its service must defer
 * every body, and needs neither exchange_vouch() nor exchange_watch_hangup(). */
typedef struct HttpServer HttpServer;
MUST_USE Error *http_server_new(const HttpService *service, bool is_tls, HttpServer **out);
/* Once its connections have ended. Accepts NULL. */
void http_server_free(HttpServer *server);
/* Takes `fd`, and serves it until either side closes it. admit() gets the Then's `user`. A TLS server needs
 * a `certificate` and `key` in PEM, which are copied. */
Op *http_server_adopt_start(HttpServer *server, int fd, const char *certificate, const char *key, Then then);

Op *exchange_op(Exchange *exchange);
/* `state_size` zeroed bytes for the service. */
void *exchange_state(Exchange *exchange);
/* These are borrowed; the first four are valid only until the exchange's Op stops. The path is decoded. */
const char *exchange_header(const Exchange *exchange, const char *name);
const char *exchange_bearer(const Exchange *exchange);
const char *exchange_query(const Exchange *exchange, const char *name);
const char *exchange_method(const Exchange *exchange);
const char *exchange_path(const Exchange *exchange);
/* The path and query as they were sent. */
const char *exchange_target(const Exchange *exchange);
/* All of the request's. The caller clears them. */
Headers exchange_headers(const Exchange *exchange);
Buf *exchange_body(Exchange *exchange);
/* Sets the memory that is kept free for parsing the body, which starts at twice its size. Fails if that does
 * not fit under the process's cap. Set it to 0 once the body is parsed. */
MUST_USE Error *exchange_hold_memory(Exchange *exchange, size_t bytes);

/* How near its memory cap the process still reads a large body. */
typedef enum {
    BODY_OF_NEW_WORK,
    BODY_OF_ACCEPTED_WORK, /* it may take most of the reserve */
    BODY_ALWAYS_READ,
} BodyPriority;
/* From admit(). */
void exchange_set_priority(Exchange *exchange, BodyPriority priority);

/* The client has shown a token. Until then its connection may be dropped: see unauthenticated.h. */
void exchange_vouch(Exchange *exchange);

/* For admit(): the body is not collected and has no limit. handle() sees the head alone, and the body waits
 * for exchange_take_body(); what is left of it at the reply is dropped. */
void exchange_defer_body(Exchange *exchange);
/* Gives how much of `data` it has taken; after less than all, it is not called again until exchange_wake().
 * A `length` of 0 is the end. */
typedef size_t ExchangeTake(const char *data, size_t length, void *user);
void exchange_take_body(Exchange *exchange, ExchangeTake *take, void *user);

/* Only the first reply counts, and none once the client has gone. */
void exchange_add_header(Exchange *exchange, const char *name, const char *value);
/* Takes the content of `body`. */
void exchange_reply(Exchange *exchange, int status, const char *content_type, Buf *body);
void exchange_reply_json(Exchange *exchange, int status, const json_t *body);
/* Takes `err`. */
void exchange_reply_error(Exchange *exchange, Error *err);

/* Appends what is ready to `out`, and returns false once that is the end. It is called only when the client
 * has taken all that came before, so a slow client costs no memory; after it adds nothing, not again until
 * exchange_wake(); and never once the exchange's Op has stopped. */
typedef bool ExchangePull(Buf *out, void *user);
void exchange_stream(Exchange *exchange, int status, const char *content_type, ExchangePull *pull,
                     void *user);
/* Likewise, but pulls once before it returns. A stream that ends there leaves in one write instead of three.
 */
void exchange_stream_now(Exchange *exchange, int status, const char *content_type, ExchangePull *pull,
                         void *user);
/* Streams another server's reply, with these headers and no others but the date and the framing. `length` is
 * -1 if it is not known. A reply that can have no body, as to HEAD, is never pulled. */
void exchange_pass_on(Exchange *exchange, int status, const Headers *headers, int64_t length,
                      ExchangePull *pull, void *user);
void exchange_wake(Exchange *exchange);
/* Ends a stream so that the client sees it broken, not complete. */
void exchange_abort(Exchange *exchange);
/* Notices at once if the client goes while it waits for a reply. Streams do so anyway. */
void exchange_watch_hangup(Exchange *exchange);
/* Asks the socket now, for a request that may have lain unread. */
bool exchange_has_hung_up(const Exchange *exchange);
