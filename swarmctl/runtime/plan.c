/* A shape's hash is stored with each running agent, and `up` replaces an agent whose hash differs. It is
 * taken of the JSON below, so the keys, their order, and which of them are left out are all a stored format.
 */
#include "swarmctl/runtime/plan.h"

#include "lib/base/id.h"

static void image_clear(Image *image) {
    free(image->name);
    json_decref(image->config);
}

static void component_clear(Component *component) {
    tools_free(component->tools);
    free(component->socket);
    if (component->root)
        image_clear(&component->root->image);
    free(component->root);
    image_clear(&component->node_image);
}

static void workload_clear(Workload *workload) {
    component_clear(&workload->daemon);
    EACH_OF(workload->sidecars, sidecar)
        component_clear(sidecar);
    void *blocks[] = {workload->loopback_ports.items,
                      workload->sidecars.items,
                      workload->record,
                      workload->agentd,
                      workload->tls_hash,
                      workload->url,
                      workload->shape_hash};
    for (size_t i = 0; i < COUNT(blocks); i++)
        free(blocks[i]);
    json_t *values[] = {workload->resources, workload->packages, workload->programs, workload->loopback,
                        workload->tls};
    for (size_t i = 0; i < COUNT(values); i++)
        json_decref(values[i]);
    spec_release(workload->spec);
    fd_close(&workload->listener);
}

void plan_free(Plan *plan) {
    if (!plan)
        return;
    EACH_OF(plan->workloads, workload)
        workload_clear(workload);
    free(plan->workloads.items);
    free(plan->loopback_ports.items);
    text_list_clear(&plan->tools_reach);
    text_list_clear(&plan->front_names);
    free(plan->runtime_data);
    free(plan->url);
    free(plan);
}

void ports_add_once(Ports *ports, int port) {
    EACH_OF(*ports, known)
        if (*known == port)
            return;
    *LIST_ADD(*ports) = port;
}

void workload_drop_loopback_ports(Workload *workload) {
    free(workload->loopback_ports.items);
    workload->loopback_ports = (Ports){0};
}

static void add_image(json_t *json, const Image *image) {
    jset(json, "image", json_text(image->name));
    jset(json, "image_config", json_incref(image->config));
}

static void add_prepared_image(json_t *json, const Component *component) {
    const Root *root = component->root;
    add_image(json, &component->node_image);
    if (!root)
        return;
    json_t *described = json_pack("{s:n, s:b, s:b}", "image", "host", root->mounts_host, "program_volume",
                                  root->mounts_agentd);
    add_image(described, &root->image);
    jset(json, "root", described);
}

static json_t *sidecars_json(const Workload *workload) {
    json_t *all = workload->sidecars.count ? json_object() : NULL;
    EACH_OF(workload->sidecars, sidecar) {
        json_t *json =
            json_pack("{s:s*, s:o, s:o*}", "image", sidecar->image, "tools", tools_to_json(sidecar->tools),
                      "uses_entrypoint", sidecar->uses_entrypoint ? json_true() : NULL);
        add_prepared_image(json, sidecar);
        jset(all, sidecar->id, json);
    }
    return all;
}

void workload_hash_shape(Workload *workload) {
    AUTO(json_t) shape = json_pack("{s:b}", "entry", workload->is_entry);
    json_t *ports = workload->loopback_ports.items ? json_array() : NULL;
    EACH_OF(workload->loopback_ports, port)
        json_array_append_new(ports, json_integer(*port));
    jset(shape, "loopback_ports", ports);
    jset(shape, "resources", json_incref(workload->resources));
    jset(shape, "image", json_text(workload->daemon.image));
    jset(shape, "packages", json_incref(workload->packages));
    jset(shape, "placement", workload->placement.items ? text_list_to_json(&workload->placement) : NULL);
    jset(shape, "host", json_text(workload->host));
    jset(shape, "record", json_text(workload->record));
    jset(shape, "tools", tools_to_json(workload->daemon.tools));
    jset(shape, "sidecars", sidecars_json(workload));
    jset(shape, "agentd", json_text(workload->agentd));
    add_prepared_image(shape, &workload->daemon);
    jset(shape, "programs", json_incref(workload->programs));
    jset(shape, "tls", json_text(workload->tls_hash));
    AUTO(char) text = json_compact(shape);
    free(workload->shape_hash);
    workload->shape_hash = xstrdup(id_hash_text(text).text);
}
