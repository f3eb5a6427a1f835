/* GET /network */
#include "agentd/run/network.h"

#include "agentd/api/openapi.h"
#include "agentd/api/route.h"
#include "agentd/store/hosts.h"
#include "lib/base/sequence.h"

DESCRIBE_ROUTES(network, "agentd/api/routes/network.api.json");

typedef struct {
    Sequence sequence;
    Agent *agent;
    json_t *hosts;
} Listing;

/* The entry of `network.allow` that it needs; NULL if it needs none, or if somebody has said no to it. */
static json_t *allow_entry(const EgressPolicy *policy, const HostCount *count) {
    Verdict verdict = verdict_of_name(count->verdict);
    Destination destination;
    AUTO(Error) was_redacted = destination_parse(count->host, (int)count->port, &destination);
    if (was_redacted || verdict == VERDICT_GIVEN || verdict == VERDICT_DENIED ||
        verdict == VERDICT_DECLINED || verdict == VERDICT_AGENT)
        return NULL;
    /* Its name alone would open the host, but give tools neither the mirror's settings nor its password. */
    if (egress_rules_find(&policy->mirrors, &destination))
        return json_string("packages");
    return json_string(egress_allow_entry(&destination).text);
}

static void add_host(const HostCount *count, void *self) {
    Listing *listing = self;
    json_array_append_new(
        listing->hosts, json_pack("{s:s, s:s, s:I, s:s, s:I, s:s, s:s, s:o*}", "agent", listing->agent->name,
                                  "host", count->host, "port", (json_int_t)count->port, "verdict",
                                  count->verdict, "count", (json_int_t)count->count, "first_at",
                                  time_text(count->first_ms).text, "last_at", time_text(count->last_ms).text,
                                  "allow", allow_entry(&listing->agent->spec->egress, count)));
}

static Op *read_hosts(void *self) {
    Agent *agent = ((Listing *)self)->agent;
    network_save_counts(agent);
    return store_hosts_list_start(agent->store, add_host, NEXT(self));
}

static Op *give_hosts(void *self) {
    json_t *hosts = ((Listing *)self)->hosts;
    return sequence_end(
        self, NULL,
        json_pack("{s:O, s:b}", "hosts", hosts, "full", json_array_size(hosts) >= STORED_HOSTS_LIMIT));
}

static void listing_clear(void *self) {
    json_decref(((Listing *)self)->hosts);
}

static Op *network_start(Request *request, Then then) {
    static Step *const steps[] = {read_hosts, give_hosts, NULL};
    Listing *listing = sequence_new(sizeof *listing, listing_clear, then);
    listing->agent = request->agent;
    listing->hosts = json_array();
    return sequence_run(listing, steps);
}

/* The list holds every user's hosts. */
static const Route network_route = {"GET", "/network", ALLOW_ADMIN, .start = network_start};
TABLE_ROW(routes, network_route);
