/* A sign-in to one remote MCP server, as swarmctl makes it and the front door keeps it. */
#pragma once

#include "lib/spec/rows.h"

/* In the front store's folder. A backup leaves it out. */
#define LOGINS_FILE "logins.sealed"
/* The code of an error that only `swarmctl login` mends. */
#define LOGIN_NEEDED "login_needed"

typedef enum { CLIENT_PUBLIC, CLIENT_SECRET_POST, CLIENT_SECRET_BASIC } ClientMethod;
/* As OAuth spells them, and then NULL. */
extern const char *const client_methods[];

/* One that has no access token is signed out. It is kept, so that an older copy cannot take its place. */
typedef struct {
    char *url;          /* the server's, as the agentfile has it. The tokens go nowhere else */
    char *name;         /* by which the user signed in */
    char *id;           /* new at each `login` and `logout` */
    int64_t generation; /* counts the changes since */

    char *issuer, *resource, *token_endpoint, *revocation_endpoint;
    char *client_id, *client_secret;
    ClientMethod client_method;
    char *scope; /* what was asked for, and what the server has wanted since */

    char *access_token, *refresh_token;
    int64_t refresh_at_ms, expires_at_ms; /* Unix time; 0 if the server did not say */
    bool is_refreshing;                   /* the refresh token was sent, and no answer has been saved */
    char *ended;                          /* why the authorization server no longer takes it */
} Login;
extern const RowTable login_table;
void login_clear(Login *login);
#define AUTO_LOGIN __attribute__((cleanup(login_clear))) Login
/* Has its tokens and its client's secret redacted from now on. */
void login_register_secrets(const Login *login);

typedef struct {
    LIST_OF(Login) all;
} Logins;
extern const RowTable logins_table;
void logins_clear(Logins *logins);
#define AUTO_LOGINS __attribute__((cleanup(logins_clear))) Logins

/* NULL if there is none. It may move at the next logins_put(). */
Login *logins_find(const Logins *logins, const char *url);
/* Copies `login` in, unless `logins` has the same sign-in and it is no older: a refresh token works once. */
void logins_put(Logins *logins, const Login *login);
void logins_put_all(Logins *logins, const Logins *more);

/* Encrypted for the swarm whose administrator has this token, in base64. The caller frees the text. */
MUST_USE char *logins_seal(const Logins *logins, const char *admin_token);
/* Fills a zeroed one. An empty text holds none. ERR_INVALID if it is damaged, or another swarm's. */
MUST_USE Error *logins_unseal(const char *text, const char *admin_token, Logins *out);
