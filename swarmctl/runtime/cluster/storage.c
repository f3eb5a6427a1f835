/* A manager cannot reach another node's volumes, so each part goes through a service of its own on that node:
 * agentd/modes/transfer.c. Its certificate, authority and token are made for the one transfer.
 *
 * Invariants:
 * - Nothing is written into a volume that has files.
 * - A node record is the only way to find a volume. load() writes it before the data, so that half a part can
 *   be erased; a move of the front store changes it after the data, so that it always names a whole copy.
 * - The swarm's lock is held, so every helper service of the swarm is ours to remove. */
#include "swarmctl/runtime/storage.h"

#include <sodium.h>

#include "lib/base/file.h"
#include "lib/base/id.h"
#include "lib/spec/certificate.h"
#include "swarmctl/home/home.h"
#include "swarmctl/runtime/cluster/cluster.h"
#include "swarmctl/runtime/cluster/service.h"
#include "swarmctl/runtime/engine/engine.h"
#include "swarmctl/runtime/engine/layout.h"
#include "swarmctl/runtime/engine/names.h"
#include "swarmctl/terminal/output.h"

enum { FIRST_PORT = 19900, PORT_COUNT = 100, REACH_MS = 10000, RETRY_MS = 50, STALL_S = 60 };

typedef struct {
    const Stored *stored;
    int fd; /* for what is downloaded */
    int port;
    json_t *record; /* NULL if the agent has none yet */
    json_t *node;
    Image image;
    KeyPair authority;
    char *volume, *token;
} Helper;

static void helper_clear(Helper *helper) {
    json_decref(helper->record);
    json_decref(helper->node);
    free(helper->image.name);
    rows_clear(&key_pair_table, &helper->authority);
    free(helper->volume);
    free(helper->token);
}
#define AUTO_HELPER __attribute__((cleanup(helper_clear))) Helper

static const char *node_name(const Helper *helper) {
    return jstr_or(jget(helper->node, "Description"), "Hostname", "its node");
}

static Error *find_node_record(Helper *helper) {
    const Stored *stored = helper->stored;
    const char *swarm = stored->identity.swarm;
    AUTO(json_t) records = NULL;
    Error *err = AWAIT(&records, node_record_find_start(swarm, stored->agent, AWAITED));
    helper->record = json_incref(json_array_get(records, 0));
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
    TextList names = {(char *[]){FRONT_DOOR_NAME}, 1};
    KeyPair tls = {0};
    Error *err = certificate_new_authority("transfer", &helper->authority)
                     ?: certificate_issue(&helper->authority, &names, &tls);
    if (err)
        return err;
    helper->token = token_new();
    AUTO(json_t) content =
        json_pack("{s:s, s:o}", "token", helper->token, "tls", rows_write(&key_pair_table, &tls));
    rows_clear(&key_pair_table, &tls);
    AUTO(char) text = json_compact(content);
    return AWAIT(
        secret, cluster_secret_start(labels_new(helper->stored->identity, NULL, ROLE_HELPER), text, AWAITED));
}

/* On the node of `record`, unless that is NULL. */
static Error *launch(Helper *helper, bool read_only, const json_t *record) {
    const Stored *stored = helper->stored;
    AUTO(json_t) secret = NULL;
    AUTO(json_t) created = NULL;
    AUTO(json_t) task = NULL;
    Recipe recipe = {.registry = stored->registry};
    Error *err = AWAIT(NULL, cluster_image_start(&recipe, &helper->image, AWAITED)) ?: choose_port(helper) ?: make_secret(helper, &secret);
    if (err)
        return err;
    AUTO(json_t) service = service_to_transfer(stored, helper->image.name, secret, helper->port, read_only);
    if (record)
        service_pin(service, spec_label(record, LABEL_NODE));
    err = AWAIT(&created, cluster_service_start(service, AWAITED))
              ?: AWAIT(&task, service_task_await_start(jstr(created, "ID"), NULL, AWAITED));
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
    request.authority = helper->authority.certificate;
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
static Error *remove_helpers(const Helper *helper, Error *err) {
    AUTO(Error) left = AWAIT(NULL, cluster_remove_helpers_start(helper->stored->identity.swarm, AWAITED));
    err = err ?: MOVE(left);
    if (error_is(err, ERR_NOT_FOUND)) /* the part does exist, so it may not be skipped */
        err->kind = ERR_FAILED;
    return err;
}

static Error *download(Helper *helper) {
    return launch(helper, true, helper->record) ?: reach(helper, NULL) ?: move(helper, (HttpRequest){.on_data = data_arrived});
}

static Error *save(const Stored *stored, int fd) {
    AUTO_HELPER helper = {.stored = stored, .fd = fd};
    Error *err = find_node_record(&helper);
    AUTO_TEXTS volumes = node_record_volumes(helper.record);
    if (err || !text_list_has(&volumes, helper.volume))
        return err ?: error_new(ERR_NOT_FOUND, "no node is known to hold it");
    return remove_helpers(&helper, download(&helper));
}

/* Files that no node record accounts for may be newer than the backup, as when only the manager was lost. */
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
    TextList volumes = {&helper->volume, 1};
    json_t *labels = node_record_labels(helper->stored->identity, helper->stored->agent);
    return AWAIT(NULL, node_record_write_start(helper->record, labels, jstr(helper->node, "ID"), &volumes,
                                               helper->image.name, AWAITED));
}

static Error *load(const Stored *stored, int fd) {
    AUTO_HELPER helper = {.stored = stored};
    AUTO(json_t) entry_records = NULL;
    HttpRequest upload = {.method = "PUT", .body_fd = fd, .content_type = "application/x-tar"};
    Error *err = find_node_record(&helper);
    if (!err && !stored->agent)
        err = AWAIT(&entry_records, node_record_find_start(stored->identity.swarm, stored->entry, AWAITED));
    err = err ?: launch(&helper, false, helper.record ?: json_array_get(entry_records, 0));
    return remove_helpers(&helper, err ?: check_empty(&helper) ?: claim_volume(&helper) ?: move(&helper, upload));
}

static Error *owner_of(const char *part, char **owner) {
    *owner = xstrdup(words_have(PART_JOURNAL " " PART_FRONT, part) ? DAEMON_USER : TOOL_USER);
    return NULL;
}

/* Finds a node that will take the part, and narrows `placement` to it. */
static Error *prepare(const Stored *stored, json_t *placement) {
    AUTO(json_t) nodes = NULL;
    Error *err = AWAIT(&nodes, cluster_nodes_start(AWAITED))
                     ?: cluster_check_registry(stored->registry, json_array_size(nodes));
    if (err)
        return err;
    Stored placed = *stored;
    placed.placement = placement;
    AUTO_HELPER helper = {.stored = &placed};
    err = find_node_record(&helper) ?: launch(&helper, true, NULL);
    const char *node = jstr(helper.node, "ID");
    bool will_be_erased = text_is(spec_label(helper.record, LABEL_NODE), node);
    if (!err)
        err = will_be_erased ? reach(&helper, NULL) : check_empty(&helper);
    if (!err)
        json_array_append_new(placement, json_textf(NODE_CONSTRAINT, node));
    return error_wrap(remove_helpers(&helper, err), "find a node for %s", stored->agent ?: "the front door");
}

/* Starts a helper where the entry agent will run: on its recorded node, or else anywhere in its placement.
 * `helper->node` stays NULL if the front door's store is known to be there already. */
static Error *launch_beside_entry(Helper *helper) {
    const Stored *front = helper->stored;
    AUTO(json_t) records = NULL;
    Error *err = AWAIT(&records, node_record_find_start(front->identity.swarm, front->entry, AWAITED));
    const json_t *entry = json_array_get(records, 0);
    bool fits = entry ? text_is(spec_label(entry, LABEL_NODE), spec_label(helper->record, LABEL_NODE))
                      : !json_array_size(front->placement);
    return err || fits ? err : launch(helper, false, entry);
}

/* The record changes only once the new copy is whole, and the old one is erased last. */
static Error *move_front(Helper *helper, int fd) {
    HttpRequest upload = {.method = "PUT", .body_fd = fd, .content_type = "application/x-tar"};
    Error *err = check_empty(helper) ?: move(helper, upload) ?: claim_volume(helper);
    AUTO(Error) left = err ? NULL : AWAIT(NULL, cluster_erase_start(helper->record, AWAITED));
    if (left)
        output_progress("warning: the former node keeps an unused copy of the volume %s: %s", helper->volume,
                        left->message);
    return err;
}

static Error *follow_entry(const Stored *front) {
    AUTO_HELPER helper = {.stored = front};
    Error *err = find_node_record(&helper);
    if (err || !helper.record)
        return err;
    err = launch_beside_entry(&helper);
    if (!err && !helper.node)
        return NULL;
    if (err || jstr_is(helper.node, "ID", spec_label(helper.record, LABEL_NODE)))
        return remove_helpers(&helper, err);
    output_progress("Moving the front door's store to %s", node_name(&helper));
    Stored old = *front;
    old.placement = NULL;
    AUTO(char) home = agentfile_home();
    AUTO_FD fd = -1;
    err = file_scratch(home, &fd);
    AUTO_HELPER source = {.stored = &old, .fd = fd};
    err = err ?: find_node_record(&source) ?: download(&source) ?: move_front(&helper, fd);
    return remove_helpers(&helper, err);
}

const Storage cluster_storage = {
    .save = save, .owner = owner_of, .load = load, .prepare = prepare, .follow_entry = follow_entry};
