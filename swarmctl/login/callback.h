/* Where the browser comes back to: a server on loopback, or the user, who pastes the address. */
#pragma once

#include "lib/base/base.h"

typedef struct CallbackServer CallbackServer;

/* `port` 0 is any. It takes only an answer that has this `state`, which it borrows. */
MUST_USE Error *callback_open(int port, const char *state, CallbackServer **out);
/* Accepts NULL. */
void callback_close(CallbackServer *server);
DEFINE_AUTO(CallbackServer, callback_close)

int callback_port(const CallbackServer *server);
/* Waits for the answer, and gives its parameters as an object, which the caller owns. */
MUST_USE Error *callback_wait(CallbackServer *server, bool reads_stdin, json_t **answer);
/* Tells the browser, if it brought the answer, how the sign-in has ended. Accepts a NULL `server`. */
void callback_reply(CallbackServer *server, const Error *failure);
