/* What `login` and `logout` work on: a swarm, which need never have run, and one MCP server of its file. */
#pragma once

#include "lib/spec/egress_policy.h"
#include "swarmctl/swarm/model.h"
#include "swarmctl/swarm/pool.h"

/* A toolset's `remote.oauth`. */
typedef struct {
    char *client_id, *client_secret, *redirect_url;
    int64_t callback_port;
    TextList scopes;
} OauthOptions;

/* It starts zeroed. */
typedef struct {
    Pool *pool; /* as logins.h takes it, with `file` and `folder` */
    SwarmModel model;

    /* These are set by login_target_find_server(), and borrow from `model`. */
    const char *name, *url;
    bool uses_sse;
    const json_t *headers, *allow_private_ips;
    LIST_OF(const EgressPolicy *) policies; /* of the agents that have it */
    OauthOptions options;
} LoginTarget;
void login_target_clear(LoginTarget *target);
#define AUTO_LOGIN_TARGET __attribute__((cleanup(login_target_clear))) LoginTarget

/* Finds the swarm that `args` mean, and enters its folder. */
MUST_USE Error *login_target_find_swarm(LoginTarget *target, const json_t *args);
/* Reads its file as `up` would, which must be trusted. */
MUST_USE Error *login_target_load(LoginTarget *target, const json_t *args);
/* `wanted` is one of a server's names, or its URL. Requests then use its agent's proxies and CAs. */
MUST_USE Error *login_target_find_server(LoginTarget *target, const char *wanted);
/* Takes the swarm's lock, if it has a pool, and reads that again: an `up` or `down` may have come since. */
MUST_USE Error *login_target_lock(LoginTarget *target, PoolLock **lock);
