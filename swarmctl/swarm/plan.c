#include "swarmctl/swarm/plan.h"

#include "lib/base/id.h"
#include "lib/net/url.h"
#include "lib/spec/spec.h"
#include "lib/spec/toolsets.h"
#include "swarmctl/agentfile/mcp/docker_run.h"
#include "swarmctl/sandbox/sandbox.h"
#include "swarmctl/swarm/skills.h"
#include "swarmctl/swarm/tls.h"

enum { MAX_FORMER_MODELS = 8 };

static void add_once(json_t *array, const json_t *value) {
    EACH_ITEM(array, item)
        if (json_equal(item, value))
            return;
    json_array_append(array, (json_t *)value);
}

static void add_loopback_port(json_t *ports, const char *url) {
    AUTO(char) origin = url_origin(url);
    AUTO(json_t) port = json_integer(url_loopback_port(origin));
    if (json_integer_value(port))
        add_once(ports, port);
}

static void copy_key(json_t *to, const json_t *from, const char *key) {
    if (jget(from, key))
        json_object_set_new(to, key, json_deep_copy(jget(from, key)));
}

/* A thread's first agent calls each agent that the conversation moves to, so it needs the whole chain.
 * Gives the names that are keys of `among`. */
static json_t *peers_of(const json_t *agents, const char *name, const json_t *among) {
    const json_t *settings = jget(jget(agents, name), "settings");
    AUTO(json_t) reached = json_array();
    AUTO(json_t) seen = json_pack("{s:b}", name, true);
    json_array_append_new(reached, json_string(name));
    EACH_ITEM(reached, from) {
        EACH_ITEM(jget(jget(jget(agents, json_string_value(from)), "settings"), "handoffs"), to) {
            if (!jget(seen, json_string_value(to)))
                json_array_append(reached, to);
            json_object_set_new(seen, json_string_value(to), json_true());
        }
    }
    json_array_remove(reached, 0);
    json_array_extend(reached, jget(settings, "collaborators"));
    json_array_extend(reached, jget(settings, "sub_agents"));
    EACH_ITEM(jget(settings, "toolsets"), toolset)
        if (jstr_is(toolset, "type", "builtin") && jstr_is(toolset, "name", "sub_agent"))
            json_array_append_new(reached, json_string(name)); /* its helpers are runs of its own */
    json_t *peers = json_array();
    EACH_ITEM(reached, peer)
        if (jget(among, json_string_value(peer)))
            add_once(peers, peer);
    return peers;
}

static json_t *remotes_of(const json_t *model, const char *name) {
    const json_t *all = jget(model, "remotes");
    AUTO(json_t) names = json_object_size(all) ? peers_of(jget(model, "agents"), name, all) : NULL;
    json_t *remotes = json_object();
    EACH_ITEM(names, remote)
        json_object_set(remotes, json_string_value(remote), jget(all, json_string_value(remote)));
    return remotes;
}

static json_t *shape_new(const json_t *model, const char *name, const json_t *agent, const json_t *options) {
    json_t *ports = json_array();
    json_t *shape = json_pack("{s:b, s:o}", "entry", jstr_is(model, "entry", name), "loopback_ports", ports);
    EACH_ITEM(jget(agent, "called_urls"), url)
        add_loopback_port(ports, json_string_value(url));
    AUTO(json_t) remotes = remotes_of(model, name);
    EACH_MEMBER(remotes, remote_name, remote)
        add_loopback_port(ports, jstr(jget(remote, "peer"), "url"));
    copy_key(shape, agent, "resources");
    copy_key(shape, agent, "image");
    copy_key(shape, agent, "packages");
    copy_key(shape, agent, "placement");
    if (jbool(shape, "entry"))
        copy_key(shape, options, "host");
    if (jstr(options, "record"))
        json_object_set_new(shape, "record", json_textf("%s/%s.jsonl", jstr(options, "record"), name));
    return shape;
}

/* The loader is given the current choice among the former ones, as it may be about to become one. */
static void drop_current_model(json_t *agent) {
    json_t *formers = jget(agent, "former_models");
    const char *current = jstr(jget(jget(agent, "settings"), "model"), "label");
    for (size_t i = json_array_size(formers); i--;)
        if (jstr_is(json_array_get(formers, i), "label", current))
            json_array_remove(formers, i);
    if (!json_array_size(formers))
        json_object_del(agent, "former_models");
}

Error *plan_new(const json_t *project, const char *swarm, json_t *model, const json_t *options,
                bool is_dry_run, json_t **out) {
    json_t *agents = json_object(), *ports = json_array();
    AUTO(json_t) plan =
        json_pack("{s:s, s:O, s:i, s:b, s:b, s:o, s:o}", "swarm", swarm, "entry", jget(model, "entry"),
                  "port", AGENT_PORT, "port_is_chosen", false, "no_sandbox", jbool(options, "no_sandbox"),
                  "loopback_ports", ports, "agents", agents);
    jset(plan, "dry_run", json_boolean(is_dry_run));
    copy_key(plan, project, "owner");
    copy_key(plan, project, "file");
    copy_key(plan, project, "folder");
    copy_key(plan, options, "host");
    copy_key(plan, options, "registry");
    EACH_MEMBER(jget(model, "agents"), name, agent) {
        drop_current_model(agent);
        json_t *shape = shape_new(model, name, agent, options);
        json_object_set_new(agents, name, json_pack("{s:o}", "shape", shape));
        EACH_ITEM(jget(shape, "loopback_ports"), port)
            add_once(ports, port);
        Error *err = error_wrap(skills_copy(swarm, model, agent, is_dry_run), "%s", name);
        if (err)
            return err;
    }
    Error *err = sandbox_plan(model, plan);
    if (!err)
        *out = MOVE(plan);
    return err;
}

static bool same_model(const json_t *a, const json_t *b) {
    return jstr_is(a, "provider", jstr(b, "provider")) && jstr_is(a, "model", jstr(b, "model"));
}

/* The latest first, and without `current`. */
static json_t *choices_of(const json_t *agent, const json_t *current) {
    AUTO(json_t) all = json_array();
    json_array_append(all, jget(agent, "model_choice"));
    json_array_extend(all, jget(agent, "former_models"));
    json_t *kept = json_array();
    EACH_ITEM(all, choice)
        if (!same_model(choice, current) && (!current || json_array_size(kept) < MAX_FORMER_MODELS))
            json_array_append(kept, choice);
    return kept;
}

json_t *plan_former_models(const json_t *agents) {
    json_t *formers = json_object();
    EACH_MEMBER(agents, name, agent)
        json_object_set_new(formers, name, choices_of(agent, NULL));
    return formers;
}

json_t *plan_roster(const json_t *plan, const json_t *model, const json_t *old) {
    json_t *roster = json_object();
    EACH_MEMBER(jget(model, "agents"), name, agent) {
        const json_t *settings = jget(agent, "settings"), *choice = jget(agent, "model_choice");
        json_object_set_new(roster, name,
                            json_pack("{s:O?, s:O?, s:O?, s:o, s:o, s:o}", "url",
                                      jget(jget(jget(plan, "agents"), name), "url"), "model",
                                      jget(jget(settings, "model"), "label"), "model_choice", choice,
                                      "former_models", choices_of(jget(old, name), choice), "peers",
                                      peers_of(jget(model, "agents"), name, jget(model, "agents")), "stores",
                                      toolsets_shared_stores(jget(settings, "toolsets"))));
        copy_key(jget(roster, name), agent, "does_tasks");
    }
    return roster;
}

static json_t *hash_of(const json_t *value) {
    AUTO(char) text = json_compact(value);
    return json_string(id_hash_text(text).text);
}

static json_t *spec_peers(const json_t *model, const json_t *pool, const char *name) {
    json_t *peers = json_object();
    EACH_ITEM(jget(jget(jget(pool, "agents"), name), "peers"), item) {
        const char *callee = json_string_value(item);
        json_t *peer = access_to(pool, "peer", name, callee);
        copy_key(peer, jget(jget(model, "agents"), callee), "description");
        json_object_set_new(peers, callee, peer);
    }
    return peers;
}

static json_t *network_of(json_t *spec) {
    if (!jget(spec, "network"))
        json_object_set_new(spec, "network", json_object());
    return jget(spec, "network");
}

/* What the runtime decided: how the host's loopback and each sidecar are reached. */
static void add_routes(json_t *spec, const json_t *planned) {
    if (jget(planned, "loopback"))
        copy_key(network_of(spec), planned, "loopback");
    EACH_ITEM(jget(jget(spec, "settings"), "toolsets"), toolset) {
        json_t *sidecar = jget(toolset, "sidecar");
        if (jstr(sidecar, "id"))
            json_object_set(sidecar, "socket", jget(jget(planned, "sidecar_sockets"), jstr(sidecar, "id")));
        if (jget(sidecar, "run")) {
            const json_t *unit = jget(jget(jget(planned, "shape"), "sidecars"), jstr(sidecar, "id"));
            docker_run_complete(toolset, jget(jget(unit, "root"), "image_config"));
        }
    }
}

/* A package is known by its folder, which is new at each import. */
static json_t *spec_tasks(const json_t *model, const json_t *pool) {
    json_t *packages = json_object();
    EACH_MEMBER(jget(jget(pool, "changes"), "added"), name, added)
        if (jget(added, "package"))
            jset(packages, name, json_text(basename(jstr(jget(added, "package"), "dir"))));
    return json_pack("{s:O*, s:O*, s:o}", "declared", jget(model, "tasks"), "limits", jget(model, "limits"),
                     "packages", packages);
}

static json_t *spec_new(const json_t *model, const json_t *pool, const char *name, const json_t *planned) {
    const json_t *agent = jget(jget(model, "agents"), name);
    json_t *secrets = json_array();
    EACH_ITEM(jget(agent, "secrets"), secret)
        add_once(secrets, secret);
    json_t *spec = json_pack("{s:i, s:O, s:s, s:o, s:o}", "format", SPEC_FORMAT, "swarm", jget(pool, "swarm"),
                             "name", name, "peers", spec_peers(model, pool, name), "secrets", secrets);
    AUTO(json_t) remotes = remotes_of(model, name);
    EACH_MEMBER(remotes, remote_name, remote) {
        json_object_set(jget(spec, "peers"), remote_name, jget(remote, "peer"));
        EACH_ITEM(jget(remote, "secrets"), secret)
            add_once(secrets, secret);
    }
    json_object_update_new(spec, access_of(pool, name));
    if (!jstr_is(pool, "entry", name) && json_array_size(jget(jget(jget(pool, "agents"), name), "stores")))
        json_object_set_new(spec, "front", access_to(pool, "member", name, jstr(pool, "entry")));
    if (jstr_is(pool, "entry", name))
        jset(spec, "tasks", spec_tasks(model, pool));
    copy_key(spec, agent, "skill_list");
    copy_key(spec, agent, "description");
    copy_key(spec, agent, "network");
    copy_key(spec, agent, "telemetry");
    copy_key(spec, agent, "former_models");
    copy_key(spec, agent, "spare_models");
    copy_key(spec, agent, "settings");
    add_routes(spec, planned);
    copy_key(spec, planned, "tls");
    if (tls_authority(pool))
        jset(network_of(spec), "authority", json_string(tls_authority(pool)));
    access_add_webhook_secrets(pool, spec);
    json_object_set_new(spec, "hash", hash_of(spec));
    return spec;
}

void plan_specs(json_t *plan, const json_t *model, const json_t *pool) {
    EACH_MEMBER(jget(plan, "agents"), name, planned) {
        json_object_set_new(planned, "shape_hash", hash_of(jget(planned, "shape")));
        json_object_set_new(planned, "spec", spec_new(model, pool, name, planned));
    }
}
