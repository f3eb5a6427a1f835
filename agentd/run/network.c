/* The agent's Egress, and the counts of attempts. Counts gather in memory, and are saved together: after a
 * short while, or with the record that ends a call. */
#include "agentd/run/network_internal.h"
#include "agentd/store/hosts.h"
#include "lib/base/redact.h"

enum { SAVE_AFTER_MS = 2000 };

Network *network_of(Agent *agent) {
    if (!agent->network) {
        agent->network = xalloc(sizeof *agent->network);
        agent->network->agent = agent;
        TAILQ_INIT(&agent->network->ended);
    }
    return agent->network;
}

Egress *agent_egress(Agent *agent) {
    Network *network = network_of(agent);
    if (!network->egress)
        network->egress = egress_new(agent->spec, (Overseer){network_ask_start, network_note, network},
                                     agent->api_port, agent->state_dir);
    return network->egress;
}

void network_apply(Agent *agent) {
    if (agent->network)
        egress_apply(agent->network->egress, agent->spec);
    if (agent->spec->tool_host) /* which takes no call until the Egress has answered it */
        agent_egress(agent);
}

Op *network_close_start(Agent *agent, Then then) {
    Network *network = agent->network;
    network_save_counts(agent);
    if (!network || !network->egress)
        return op_return(NULL, NULL, then);
    return egress_close_start(MOVE(network->egress), then);
}

static void drop_counts(Network *network) {
    timer_clear(&network->save_timer);
    EACH_ENTRY(HostCount, &network->unsaved_counts, count) {
        free((char *)count->host);
        free(count);
    }
    map_clear(&network->unsaved_counts);
}

void network_free(Agent *agent) {
    Network *network = MOVE(agent->network);
    if (!network)
        return;
    network_forget_owners(network);
    drop_counts(network);
    free(network);
}

void network_save_counts(Agent *agent) {
    Network *network = agent->network;
    /* On a full disk they stay here, where they are bounded, rather than in the store's queue. */
    if (!network || !network->unsaved_counts.table || store_fault(agent->store))
        return;
    HostCounts counts = {0};
    EACH_ENTRY(HostCount, &network->unsaved_counts, count)
        *LIST_ADD(counts) = *count;
    store_hosts_add(agent->store, &counts);
    free(counts.items);
    drop_counts(network);
}

static void save_counts(void *user) {
    Network *network = user;
    timer_clear(&network->save_timer);
    network_save_counts(network->agent);
}

void network_count(Network *network, const Destination *destination, Verdict verdict, int change) {
    char key[sizeof(DestinationText) + 16];
    snprintf(key, sizeof key, "%d %s", verdict, destination_text(destination).text);
    HostCount *count = map_get(&network->unsaved_counts, key);
    if (!count && json_object_size(network->unsaved_counts.table) >= STORED_HOSTS_LIMIT) {
        save_counts(network);
        drop_counts(network);
    }
    if (!count) {
        AUTO(json_t) host = redact_text(destination->host);
        count = xalloc(sizeof *count);
        *count = (HostCount){.host = xstrdup(json_string_value(host)),
                             .port = destination->port,
                             .verdict = verdict_name(verdict),
                             .first_ms = clock_unix_ms()};
        map_put(&network->unsaved_counts, key, count);
    }
    count->count += change;
    count->last_ms = clock_unix_ms();
    if (!network->save_timer.source)
        timer_set(&network->save_timer, SAVE_AFTER_MS, save_counts, network);
}
