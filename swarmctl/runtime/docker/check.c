/* What `doctor` says of the engine. */
#include "lib/net/image_name.h"
#include "swarmctl/runtime/docker/docker.h"
#include "swarmctl/runtime/engine/image.h"

typedef struct {
    Sequence sequence;
    const Plan *plan; /* or NULL */
    EngineFacts facts;
    TextList images;
    json_t *rows;
} Checks;

static void checks_clear(void *self) {
    Checks *checks = self;
    text_list_clear(&checks->images);
    json_decref(checks->rows);
}

/* Takes `detail`. */
static void pass(Checks *checks, const char *check, char *detail) {
    json_array_append_new(checks->rows, runtime_check(check, NULL, detail));
    free(detail);
}

/* Takes `err`. */
static void fail(Checks *checks, const char *check, Error *err) {
    json_array_append_new(checks->rows, runtime_check(check, err, NULL));
    error_free(err);
}

static Op *give_rows(void *self) {
    return sequence_end(self, NULL, MOVE(((Checks *)self)->rows));
}

static Op *ask_engine(void *self) {
    return engine_facts_start(&((Checks *)self)->facts, NEXT_ANYWAY(self));
}

static Op *check_engine(void *self) {
    Checks *checks = self;
    const EngineFacts *facts = &checks->facts;
    if (checks->sequence.failure) {
        fail(checks, "engine", MOVE(checks->sequence.failure));
        return give_rows(self);
    }
    const char *kind = facts->is_rootless ? "rootless engine" : "engine";
    pass(
        checks, "engine",
        xformat("%s %s at %s", facts->is_desktop ? "Docker Desktop" : kind, facts->version, engine_socket()));
    if (checks->plan && checks->plan->loopback_ports.count && facts->is_remapped)
        fail(checks, "localhost",
             error_remedy(
                 error_new(ERR_FAILED, "an engine with userns-remap cannot reach the host's loopback"),
                 "name another address of this machine in the URL, or use --runtime process"));
    return NULL;
}

static Op *check_own_image(void *self) {
    AUTO(char) name = NULL;
    Error *err = image_own_name(&name);
    if (err)
        fail(self, "image", err);
    else
        pass(self, "image", xformat("%s, made from this machine's files", name));
    return NULL;
}

static Op *look_for_images(void *self) {
    Checks *checks = self;
    if (!checks->plan)
        return NULL;
    Op *all = op_all(true, NEXT(self));
    EACH_OF(checks->plan->workloads, workload) {
        const char *image = workload->tool_hosts.count ? workload->image : NULL;
        if (!image || text_is(image, "host") || text_list_has(&checks->images, image))
            continue;
        Error *err = image_name_check(image);
        if (err) {
            fail(checks, "image", err);
            continue;
        }
        text_list_add(&checks->images, image);
        engine_start(ENGINE_FIND, op_all_slot(all), "/images/%s/json", image);
    }
    return all;
}

static Op *check_images(void *self) {
    Checks *checks = self;
    for (size_t i = 0; i < checks->images.count; i++) {
        bool is_here = json_is_object(json_array_get(checks->sequence.last, i));
        pass(checks, "image",
             xformat("%s %s", checks->images.items[i], is_here ? "is here" : "will be pulled"));
    }
    return NULL;
}

Op *docker_check_start(const Plan *plan, Then then) {
    static Step *const steps[] = {ask_engine, check_engine, check_own_image, look_for_images, check_images,
                                  give_rows,  NULL};
    Checks *checks = sequence_new(sizeof *checks, checks_clear, then);
    checks->plan = plan;
    checks->rows = json_array();
    return sequence_run(checks, steps);
}
