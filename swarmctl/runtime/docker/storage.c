/* Backup and restore, through a staging container that has the volume. */
#include "swarmctl/runtime/storage.h"

#include "lib/base/file.h"
#include "swarmctl/runtime/docker/volumes.h"
#include "swarmctl/runtime/engine/image.h"
#include "swarmctl/runtime/engine/layout.h"
#include "swarmctl/runtime/engine/names.h"

static Error *create_staging_container(const Stored *stored, json_t **created) {
    AUTO(json_t) image = NULL;
    Error *err = AWAIT(&image, image_own_start(AWAITED));
    if (err)
        return err;
    AUTO(json_t) container =
        volumes_staging_container(stored->identity, stored->agent, json_string_value(image));
    AUTO(char) target = path_join(DATA_DIR, stored->part);
    container_add_volume(
        container, &(Volume){.target = target, .agent = stored->agent, .part = stored->part, .stored = true});
    return AWAIT(created, engine_start(ENGINE_POST(container), AWAITED, "/containers/create"));
}

typedef struct {
    Op op;
    int fd;
} Transfer;

static Error *data_arrived(const char *data, size_t length, void *user) {
    return fd_write_all(((Transfer *)user)->fd, "a scratch file", data, length);
}

static Error *transfer(const Stored *stored, const HttpRequest *request, const char *below, int fd) {
    static const OpType type = {.size = sizeof(Transfer)};
    AUTO(json_t) created = NULL;
    Error *err = create_staging_container(stored, &created);
    if (err)
        return err;
    Transfer *self = op_new(&type, AWAITED);
    self->fd = fd;
    engine_start(&(EngineCall){.http = *request, .slow = true}, THEN(self, op_forward),
                 "/containers/%s/archive?path=" DATA_DIR "/%s", jstr(created, "Id"), below);
    err = AWAIT(NULL, &self->op);
    error_free(AWAIT(NULL, container_remove_start(jstr(created, "Id"), AWAITED))); /* else `down` does */
    return err;
}

static Error *save(const Stored *stored, int fd) {
    AUTO(char) name = name_of_part(stored->identity.swarm, stored->agent, stored->part);
    Error *err = AWAIT(NULL, engine_start(ENGINE_GET, AWAITED, "/volumes/%s", name));
    if (err)
        return err;
    err = transfer(stored, &(HttpRequest){.on_data = data_arrived}, stored->part, fd);
    if (error_is(err, ERR_NOT_FOUND)) /* the part does exist, so it may not be skipped */
        err->kind = ERR_FAILED;
    return err;
}

static Error *owner_of(const char *part, char **owner) {
    EngineFacts facts = {0};
    Error *err = AWAIT(NULL, engine_facts_start(&facts, AWAITED));
    if (!err)
        *owner = xstrdup(words_have(PART_JOURNAL " " PART_FRONT, part) ? DAEMON_USER : facts.tool_user);
    return err;
}

static Error *load(const Stored *stored, int fd) {
    return transfer(
        stored, &(HttpRequest){.method = "PUT", .body_fd = fd, .content_type = "application/x-tar"}, "", fd);
}

const Storage docker_storage = {.save = save, .owner = owner_of, .load = load};
