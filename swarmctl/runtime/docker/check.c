/* What `doctor` says of the engine. */
#include "swarmctl/runtime/docker/docker.h"
#include "swarmctl/runtime/engine/image.h"
#include "swarmctl/runtime/engine/job.h"

/* Takes `detail`. */
static void pass(Job *job, const char *check, json_t *detail) {
    json_array_append_new(jget(job->state, "checks"), runtime_check(check, NULL, json_string_value(detail)));
    json_decref(detail);
}

/* Takes `err`. */
static void fail(Job *job, const char *check, Error *err) {
    json_array_append_new(jget(job->state, "checks"), runtime_check(check, err, NULL));
    error_free(err);
}

static Op *give_checks(Job *job) {
    return job_end(job, NULL, json_incref(jget(job->state, "checks")));
}

static Op *ask_engine(Job *job) {
    return engine_facts_start(NEXT_ANYWAY(job));
}

static Op *check_engine(Job *job) {
    const json_t *facts = job->last;
    if (job->failure) {
        fail(job, "engine", MOVE(job->failure));
        return give_checks(job);
    }
    pass(job, "engine",
         json_textf("%s %s at %s",
                    jbool(facts, "desktop")    ? "Docker Desktop"
                    : jbool(facts, "rootless") ? "rootless engine"
                                               : "engine",
                    jstr(facts, "version"), engine_socket()));
    bool uses_loopback = json_array_size(jget(jget(job->state, "plan"), "loopback_ports"));
    if (uses_loopback && jbool(facts, "remapped"))
        fail(job, "localhost",
             error_remedy(
                 error_new(ERR_FAILED, "an engine with userns-remap cannot reach the host's loopback"),
                 "name another address of this machine in the URL, or use --runtime process"));
    return NULL;
}

static Op *check_own_image(Job *job) {
    AUTO(char) name = NULL;
    Error *err = image_own_name(&name);
    if (err)
        fail(job, "image", err);
    else
        pass(job, "image", json_textf("%s, made from this machine's files", name));
    return NULL;
}

static Op *look_for_images(Job *job) {
    json_t *references = json_array();
    job_set(job, "references", references);
    Op *all = op_all(true, NEXT(job));
    EACH_MEMBER(jget(jget(job->state, "plan"), "agents"), name, agent) {
        const char *reference = jstr(jget(agent, "shape"), "image");
        if (!reference || text_is(reference, "host") || json_array_has(references, reference))
            continue;
        AUTO(json_t) parts = NULL;
        Error *err = image_reference_parse(reference, &parts);
        if (err) {
            fail(job, "image", err);
            continue;
        }
        json_array_append_new(references, json_text(reference));
        engine_start(ENGINE_FIND, op_all_slot(all), "/images/%s/json", reference);
    }
    return all;
}

static Op *check_images(Job *job) {
    EACH_ITEM(jget(job->state, "references"), reference)
        pass(job, "image",
             json_textf("%s %s", json_string_value(reference),
                        json_is_object(json_array_get(job->last, reference_index)) ? "is here"
                                                                                   : "will be pulled"));
    return NULL;
}

Op *docker_check_start(const json_t *plan, Then then) {
    static Step *const steps[] = {ask_engine,  check_engine, check_own_image, look_for_images, check_images,
                                  give_checks, NULL};
    return job_start(steps, json_pack("{s:O*, s:[]}", "plan", plan, "checks"), then);
}
