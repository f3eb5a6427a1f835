/* Whose attempt a connection is. Invariants:
 *
 * - An attempt is given to a run only through a token that was made for that run's scope, or through a server
 *   whose calls in flight are all of that scope. In any doubt it belongs to no run, so one user's hosts and
 *   answers never reach another's.
 * - A connection of a server that one scope's answer opened is closed when the server works for another. */
#include "agentd/run/network_internal.h"
#include "agentd/run/registry.h"

enum { ENDED_OWNERS_KEPT = 256 };

NetworkOwner *network_owner_new(Agent *agent, const char *name) {
    NetworkOwner *owner = xalloc(sizeof *owner);
    *owner = (NetworkOwner){.network = network_of(agent), .references = 1, .name = xstrdup(name)};
    AUTO(char) secret = token_new();
    owner->token = id_hash_text(secret);
    map_put(&owner->network->owners, owner->token.text, owner);
    return owner;
}

NetworkOwner *network_owner_of_run(const Run *run, const char *name, const char *call_id) {
    NetworkOwner *owner = network_owner_new(run->agent, name);
    RunScope scope = state_scope(&run->state);
    snprintf(owner->trace_id.text, sizeof owner->trace_id.text, "%s", run->trace_id);
    owner->call_id = xstrdup(call_id);
    owner->scope_text = run_scope_to_text(&scope);
    owner->scope_lines = run_scope_from_text(owner->scope_text, &owner->scope);
    return owner;
}

const char *network_owner_token(const NetworkOwner *owner) {
    return owner->token.text;
}

void network_owner_set_work(NetworkOwner *owner, Op *work) {
    owner->work = work;
}

NetworkOwner *network_owner_keep(NetworkOwner *owner) {
    owner->references++;
    return owner;
}

void network_owner_release(NetworkOwner *owner) {
    if (!owner || --owner->references)
        return;
    map_remove(&owner->network->owners, owner->token.text);
    network_drop_unheard(owner);
    json_decref(owner->reported.keys);
    free(owner->calls.items);
    free(owner->approved_scope);
    free(owner->scope_text);
    free(owner->scope_lines);
    free(owner->call_id);
    free(owner->name);
    free(owner);
}

static bool serves_only(const NetworkOwner *server, const char *scope) {
    EACH_OF(server->calls, call)
        if (!text_is((*call)->scope_text, scope))
            return false;
    return true;
}

static void close_others_connections(NetworkOwner *server) {
    if (!server->approved_scope || serves_only(server, server->approved_scope))
        return;
    free(MOVE(server->approved_scope));
    if (server->network->egress)
        egress_close_approved(server->network->egress, server->token.text);
}

void network_owner_serve(NetworkOwner *server, NetworkOwner *call) {
    call->server = network_owner_keep(server);
    *LIST_ADD(server->calls) = call;
    close_others_connections(server);
}

static void stop_serving(NetworkOwner *call) {
    NetworkOwner *server = MOVE(call->server);
    size_t count = 0;
    EACH_OF(server->calls, other)
        if (*other != call)
            server->calls.items[count++] = *other;
    server->calls.count = count;
    close_others_connections(server);
    network_owner_release(server);
}

static void forget_oldest_ended(Network *network) {
    NetworkOwner *oldest = TAILQ_FIRST(&network->ended);
    TAILQ_REMOVE(&network->ended, oldest, ended_link);
    network->ended_count--;
    network_owner_release(oldest);
}

void network_owner_end(NetworkOwner *owner) {
    if (!owner)
        return;
    Network *network = owner->network;
    bool may_leave_programs = owner->scope_text && !owner->server;
    owner->work = NULL;
    owner->has_ended = true;
    if (owner->server)
        stop_serving(owner);
    if (!may_leave_programs) {
        network_owner_release(owner);
        return;
    }
    TAILQ_INSERT_TAIL(&network->ended, owner, ended_link);
    if (++network->ended_count > ENDED_OWNERS_KEPT)
        forget_oldest_ended(network);
}

void network_forget_owners(Network *network) {
    while (network->ended_count)
        forget_oldest_ended(network);
    network_owner_release(network->unknown);
    map_clear(&network->owners);
}

NetworkOwner *network_find_owner(Network *network, const Origin *origin) {
    NetworkOwner *owner = map_get(&network->owners, origin->token);
    if (!owner && !network->unknown)
        network->unknown = network_owner_new(network->agent, "a program of no known call");
    return owner ?: network->unknown;
}

NetworkOwners network_attribute(NetworkOwner *owner) {
    NetworkOwners owners = {0};
    if (owner->calls.count && serves_only(owner, owner->calls.items[0]->scope_text))
        EACH_OF(owner->calls, call)
            *LIST_ADD(owners) = network_owner_keep(*call);
    else
        *LIST_ADD(owners) = network_owner_keep(owner);
    return owners;
}

void network_owners_clear(NetworkOwners *owners) {
    EACH_OF(*owners, owner)
        network_owner_release(*owner);
    free(owners->items);
    *owners = (NetworkOwners){0};
}

bool network_owner_shares_scope(const NetworkOwner *owner, const Run *run) {
    RunScope scope = state_scope(&run->state);
    return owner->scope_text && text_is(scope.thread_id, owner->scope.thread_id) &&
           text_is(scope.caller, owner->scope.caller) && text_is(scope.agent, owner->scope.agent);
}

static bool is_at_work(const Run *run) {
    return run && !run->awaits_load && !run->state.end;
}

Run *network_owner_run(const NetworkOwner *owner) {
    if (!owner->scope_text)
        return NULL;
    const Map *runs = registry_live_runs(owner->network->agent);
    Run *own = map_get(runs, owner->trace_id.text);
    if (is_at_work(own))
        return own;
    EACH_ENTRY(Run, runs, run)
        if (is_at_work(run) && run->queue.has_turn && network_owner_shares_scope(owner, run))
            return run;
    return NULL;
}
