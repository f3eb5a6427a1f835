/* A swarm's overlay networks: one for its daemons, and one for each tool host that is to have no network.
 *
 * Swarm mode has no network `none`, and puts a service that names no network on the node's bridge. An
 * internal overlay has no gateway, not even to its node, so a service that is alone on one reaches nothing.
 */
#include "lib/net/url.h"
#include "swarmctl/runtime/cluster/cluster.h"
#include "swarmctl/runtime/engine/names.h"

enum { RETRY_MS = 100, LINGER_MS = 30000 };

char *overlay_name_of(const Plan *plan, const Workload *workload, const Component *host) {
    AUTO(char) whole = name_of_part(plan->swarm, workload->name, host->id);
    return name_in_dns(whole);
}

typedef struct {
    Sequence sequence;
    const char *swarm;
    char *name;
    bool is_internal;
    uint64_t until_ms; /* when removing is given up */
} Overlay;

static void overlay_clear(void *self) {
    free(((Overlay *)self)->name);
}

static Op *look_for_network(void *self) {
    return engine_start(ENGINE_FIND, NEXT(self), "/networks/%s", ((Overlay *)self)->name);
}

static Op *create_network(void *self) {
    Overlay *overlay = self;
    const json_t *found = overlay->sequence.last;
    if (text_is(label_of(found, LABEL_NETWORK), overlay->swarm) &&
        jbool(found, "Internal") == overlay->is_internal)
        return NULL;
    if (json_is_object(found)) {
        Error *err = error_new(ERR_CONFLICT, "another network has the name %s", overlay->name);
        return sequence_end(self, error_remedy(err, "give this swarm another name, with --name"), NULL);
    }
    AUTO(json_t) body =
        json_pack("{s:s, s:s, s:b, s:b, s:{s:s}}", "Name", overlay->name, "Driver", "overlay", "Internal",
                  overlay->is_internal, "CheckDuplicate", true, "Labels", LABEL_NETWORK, overlay->swarm);
    return engine_start(ENGINE_POST(body), NEXT(self), "/networks/create");
}

/* Takes `name`. */
static Op *create_start(const char *swarm, char *name, bool is_internal, Then then) {
    static Step *const steps[] = {look_for_network, create_network, NULL};
    Overlay *overlay = sequence_new(sizeof *overlay, overlay_clear, then);
    overlay->swarm = swarm;
    overlay->name = name;
    overlay->is_internal = is_internal;
    return sequence_run(overlay, steps);
}

Op *overlays_create_start(const Plan *plan, Then then) {
    Op *all = op_all(false, then);
    create_start(plan->swarm, name_of_network(plan->swarm), false, op_all_slot(all));
    EACH_OF(plan->workloads, workload)
        EACH_OF(workload->tool_hosts, host)
            if (host->tools->is_fenced)
                create_start(plan->swarm, overlay_name_of(plan, workload, host), true, op_all_slot(all));
    return all;
}

static Op *list_networks(void *self) {
    AUTO(json_t) filters =
        json_pack("{s:[o]}", "label", json_textf(LABEL_NETWORK "=%s", ((Overlay *)self)->swarm));
    AUTO(char) text = json_compact(filters);
    AUTO(char) escaped = url_escape(text);
    return engine_start(ENGINE_GET, NEXT(self), "/networks?filters=%s", escaped);
}

static Op *delete_networks(void *self) {
    const json_t *networks = ((Overlay *)self)->sequence.last;
    if (!json_array_size(networks))
        return sequence_end(self, NULL, NULL);
    Op *all = op_all(false, NEXT_ANYWAY(self));
    EACH_ITEM(networks, network)
        engine_start(ENGINE_DELETE, op_all_slot(all), "/networks/%s", jstr(network, "Id"));
    return all;
}

/* It is refused while service tasks remain, and this node's own copy of it goes a moment later. */
static Op *look_again(void *self) {
    Overlay *overlay = self;
    if (clock_monotonic_ms() < overlay->until_ms)
        return sequence_repeat(self, op_sleep(RETRY_MS, NEXT(self)));
    return sequence_end(self, error_wrap(MOVE(overlay->sequence.failure), "remove the network"), NULL);
}

Op *overlays_remove_start(const char *swarm, Then then) {
    static Step *const steps[] = {list_networks, delete_networks, look_again, NULL};
    Overlay *overlay = sequence_new(sizeof *overlay, overlay_clear, then);
    overlay->swarm = swarm;
    overlay->until_ms = clock_monotonic_ms() + LINGER_MS;
    return sequence_run(overlay, steps);
}
