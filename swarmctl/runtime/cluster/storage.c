/* A manager cannot reach another node's volumes, so each part goes through a service of its own on that node:
 * agentd/modes/transfer.c. Its certificate, authority and token are made for the one transfer. */
#include "swarmctl/runtime/storage.h"

#include <sodium.h>

#include "lib/base/file.h"
#include "lib/base/id.h"
#include "swarmctl/runtime/certificate.h"
#include "swarmctl/runtime/cluster/cluster.h"
#include "swarmctl/runtime/cluster/service.h"
#include "swarmctl/runtime/engine/engine.h"
#include "swarmctl/runtime/engine/layout.h"
#include "swarmctl/runtime/engine/names.h"

enum { FIRST_PORT = 19900, PORT_COUNT = 100, REACH_MS = 10000, RETRY_MS = 50, STALL_S = 60 };

typedef struct {
    const Stored *stored;
    int fd; /* for what is downloaded */
    int port;
    json_t *home; /* NULL if the agent has none yet */
    json_t *image, *authority, *node;
    char *volume, *token;
} Helper;

static void helper_clear(Helper *helper) {
    json_t *held[] = {helper->home, helper->image, helper->authority, helper->node};
    for (size_t i = 0; i < COUNT(held); i++)
        json_decref(held[i]);
    free(helper->volume);
    free(helper->token);
}
#define AUTO_HELPER __attribute__((cleanup(helper_clear))) Helper

static const char *registry_of(const json_t *pool) {
    return jstr(jget(pool, "options"), "registry");
}

static const char *node_name(const Helper *helper) {
    return jstr_or(jget(helper->node, "Description"), "Hostname", "its node");
}

static Error *find_home(Helper *helper) {
    const Stored *stored = helper->stored;
    const char *swarm = jstr(stored->pool, "swarm");
    AUTO(json_t) homes = NULL;
    Error *err = AWAIT(&homes, home_find_start(swarm, stored->agent, AWAITED));
    helper->home = json_incref(json_array_get(homes, 0));
    helper->volume = service_volume_name(swarm, stored->agent, NULL, stored->part);
    return err;
}

/* In turn, as a node may take a moment to let go of the last one. */
static Error *choose_port(Helper *helper) {
    static uint32_t turn;
    turn = turn ?: randombytes_uniform(PORT_COUNT);
    AUTO(json_t) services = NULL;
    Error *err = AWAIT(&services, engine_start(ENGINE_GET, AWAITED, "/services"));
    for (int tries = 0; tries < PORT_COUNT && (!tries || services_publish(services, helper->port)); tries++)
        helper->port = FIRST_PORT + (int)(turn++ % PORT_COUNT);
    return err;
}

static Error *make_secret(Helper *helper, json_t **secret) {
    AUTO(json_t) names = json_pack("[s]", FRONT_DOOR_NAME);
    AUTO(json_t) tls = NULL;
    Error *err = certificate_new_authority("transfer", &helper->authority)
                     ?: certificate_issue(helper->authority, names, &tls);
    if (err)
        return err;
    helper->token = token_new();
    AUTO(json_t) content = json_pack("{s:s, s:O}", "token", helper->token, "tls", tls);
    AUTO(char) text = json_compact(content);
    return AWAIT(secret,
                 cluster_secret_start(labels_new(helper->stored->pool, NULL, ROLE_HELPER), text, AWAITED));
}

/* On the node of `home`, unless that is NULL. */
static Error *launch(Helper *helper, bool read_only, const json_t *home) {
    const Stored *stored = helper->stored;
    AUTO(json_t) secret = NULL;
    AUTO(json_t) created = NULL;
    AUTO(json_t) task = NULL;
    AUTO(json_t) recipe = json_pack("{s:s*}", "registry", registry_of(stored->pool));
    Error *err = AWAIT(&helper->image, cluster_image_start(recipe, AWAITED)) ?: choose_port(helper) ?: make_secret(helper, &secret);
    if (err)
        return err;
    AUTO(json_t) service =
        service_to_transfer(stored, jstr(helper->image, "image"), secret, helper->port, read_only);
    if (home)
        service_pin(service, spec_label(home, LABEL_NODE));
    err = AWAIT(&created, cluster_service_start(service, AWAITED))
              ?: AWAIT(&task, task_await_start(jstr(created, "ID"), NULL, AWAITED));
    const json_t *status = jget(task, "Status");
    if (!err && !jstr_is(status, "State", "running"))
        err = error_new(ERR_FAILED, "its helper did not start: %s", jstr_or(status, "Err", "it ended"));
    return err ?: AWAIT(&helper->node, engine_start(ENGINE_GET, AWAITED, "/nodes/%s", jstr(task, "NodeID")));
}

/* Unlike `idle_ms`, this counts an upload's bytes too. */
static void end_if_stalled(CURL *curl, void *user) {
    curl_easy_setopt(curl, CURLOPT_LOW_SPEED_LIMIT, 1L);
    curl_easy_setopt(curl, CURLOPT_LOW_SPEED_TIME, (long)STALL_S);
}

typedef struct {
    Op op;
    int fd;
} Call;

static Error *data_arrived(const char *data, size_t length, void *call) {
    return fd_write_all(((Call *)call)->fd, "a scratch file", data, length);
}

static Error *call(Helper *helper, HttpRequest request, const char *path, json_t **answer) {
    static const OpType type = {.size = sizeof(Call)};
    AUTO(char) url = xformat("https://%s:%d%s", node_address(helper->node), helper->port, path);
    request.url = url;
    request.reach = REACH_SWARM;
    request.authority = jstr(helper->authority, "certificate");
    request.bearer = helper->token;
    request.configure = end_if_stalled;
    Call *self = op_new(&type, AWAITED);
    self->fd = helper->fd;
    http_json_start(&request, THEN(self, op_forward));
    return AWAIT(answer, &self->op);
}

static Error *ask(Helper *helper, json_t **answer) {
    return call(helper, (HttpRequest){.timeout_ms = REACH_MS}, "/", answer);
}

static bool got_no_answer(const Error *err) {
    return error_is(err, ERR_UNAVAILABLE) || error_is(err, ERR_TIMEOUT);
}

static Error *reach(Helper *helper, json_t **answer) {
    uint64_t until = clock_monotonic_ms() + REACH_MS;
    Error *err = ask(helper, answer);
    while (got_no_answer(err) && clock_monotonic_ms() < until) {
        error_free(err);
        err = AWAIT(NULL, op_sleep(RETRY_MS, AWAITED)) ?: ask(helper, answer);
    }
    if (!got_no_answer(err))
        return err;
    return error_remedy(
        error_wrap(err, "reach %s at %s:%d", node_name(helper), node_address(helper->node), helper->port),
        "let this machine reach the TCP ports %d to %d of every node", FIRST_PORT,
        FIRST_PORT + PORT_COUNT - 1);
}

/* If tar broke the transfer off, the helper knows why. */
static Error *move(Helper *helper, HttpRequest request) {
    AUTO(Error) err = call(helper, request, "/tar", NULL);
    if (!got_no_answer(err))
        return MOVE(err);
    AUTO(Error) cause = ask(helper, NULL);
    if (cause && !got_no_answer(cause))
        return error_remedy(MOVE(cause), "again; if tools keep changing these files, after swarmctl down");
    return error_remedy(error_wrap(MOVE(err), "the transfer with %s was cut", node_name(helper)),
                        "again, once docker node ls shows that node ready");
}

/* Takes `err`. Any helper that a killed swarmctl left goes too, as the swarm's lock is held. */
static Error *dismiss(const Helper *helper, Error *err) {
    AUTO(Error) left = AWAIT(NULL, cluster_dismiss_start(jstr(helper->stored->pool, "swarm"), AWAITED));
    err = err ?: MOVE(left);
    if (error_is(err, ERR_NOT_FOUND)) /* the part does exist, so it may not be passed over */
        err->kind = ERR_FAILED;
    return err;
}

static Error *save(const Stored *stored, int fd) {
    AUTO_HELPER helper = {.stored = stored, .fd = fd};
    Error *err = find_home(&helper);
    AUTO(json_t) volumes = home_volumes(helper.home);
    if (err || !json_array_has(volumes, helper.volume))
        return err ?: error_new(ERR_NOT_FOUND, "no node is known to hold it");
    err = launch(&helper, true, helper.home) ?: reach(&helper, NULL) ?: move(&helper, (HttpRequest){.on_data = data_arrived});
    return dismiss(&helper, err);
}

/* Files that no home accounts for may be newer than the backup, as when only the manager was lost. */
static Error *check_empty(Helper *helper) {
    AUTO(json_t) answer = NULL;
    Error *err = reach(helper, &answer);
    if (err || jbool(answer, "empty"))
        return err;
    return error_remedy(
        error_new(ERR_CONFLICT, "%s still has files in the volume %s", node_name(helper), helper->volume),
        "if you do not need them, on that node: docker volume rm %s", helper->volume);
}

/* Before the first byte, so that `down --volumes` finds half a part. */
static Error *claim_volume(Helper *helper) {
    AUTO(json_t) volumes = json_pack("[s]", helper->volume);
    json_t *labels = home_labels(helper->stored->pool, helper->stored->agent);
    return AWAIT(NULL, home_record_start(helper->home, labels, jstr(helper->node, "ID"), volumes,
                                         jstr(helper->image, "image"), AWAITED));
}

static Error *load(const Stored *stored, int fd) {
    AUTO_HELPER helper = {.stored = stored};
    HttpRequest upload = {.method = "PUT", .body_fd = fd, .content_type = "application/x-tar"};
    return dismiss(&helper,
                   find_home(&helper) ?: launch(&helper, false, helper.home) ?: check_empty(&helper) ?: claim_volume(&helper) ?: move(&helper, upload));
}

static Error *owner_of(const char *part, char **owner) {
    *owner = xstrdup(words_have(PART_JOURNAL " " PART_FRONT, part) ? DAEMON_USER : TOOL_USER);
    return NULL;
}

/* Finds a node that will take the agent's journal, and keeps the agent to it. */
static Error *try_node(const json_t *pool, const char *agent, const char *part, json_t *placements) {
    Stored stored = {pool, text_is(part, PART_FRONT) ? NULL : agent, part, jget(placements, agent)};
    AUTO_HELPER helper = {.stored = &stored};
    Error *err = find_home(&helper) ?: launch(&helper, true, NULL);
    const char *node = jstr(helper.node, "ID");
    bool will_be_erased = text_is(spec_label(helper.home, LABEL_NODE), node);
    err = err ?: will_be_erased ? reach(&helper, NULL) : check_empty(&helper);
    if (!err) {
        json_t *narrowed = json_deep_copy(stored.placement) ?: json_array();
        json_array_append_new(narrowed, json_textf(NODE_CONSTRAINT, node));
        jset(placements, agent, narrowed);
    }
    return error_wrap(dismiss(&helper, err), "find a node for %s", agent);
}

static Error *prepare(const json_t *pool, const json_t *agents, json_t *placements) {
    AUTO(json_t) nodes = NULL;
    Error *err = AWAIT(&nodes, cluster_nodes_start(AWAITED))
                     ?: cluster_check_registry(registry_of(pool), json_array_size(nodes));
    EACH_MEMBER(agents, name, agent)
        err = err ?: try_node(pool, name, PART_JOURNAL, placements);
    return err ?: try_node(pool, jstr(pool, "entry"), PART_FRONT, placements);
}

const Storage cluster_storage = {.save = save, .owner = owner_of, .load = load, .prepare = prepare};
