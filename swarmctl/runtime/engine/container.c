#include "swarmctl/runtime/engine/container.h"

#include <sys/resource.h>

#include "swarmctl/runtime/engine/command.h"
#include "swarmctl/runtime/engine/engine.h"
#include "swarmctl/runtime/engine/job.h"
#include "swarmctl/runtime/engine/layout.h"
#include "swarmctl/runtime/engine/names.h"

/* A run holds a descriptor for its caller and one for its model. */
enum { DESCRIPTORS_WANTED = 65536, DESCRIPTORS_NEEDED = 20000 };

/* An engine that may not raise its own limit refuses to start a container that asks for more, and this
 * process's limit is the best guide to it. */
static json_t *descriptor_limits(void) {
    struct rlimit own;
    if (getrlimit(RLIMIT_NOFILE, &own) < 0 || own.rlim_max < DESCRIPTORS_NEEDED)
        return json_array();
    int limit = (int)MIN(own.rlim_max, DESCRIPTORS_WANTED);
    return json_pack("[{s:s, s:i, s:i}]", "Name", "nofile", "Soft", limit, "Hard", limit);
}

json_t *container_new(const json_t *plan, const char *agent, const char *role, const char *image,
                      const char *user) {
    json_t *host = json_pack("{s:b, s:[s], s:[s], s:s, s:{s:s}, s:{s:s, s:{s:s, s:s}}, s:o, s:b, s:[]}", //
                             "ReadonlyRootfs", true,                                                     //
                             "CapDrop", "ALL",                                                           //
                             "SecurityOpt", "no-new-privileges",                                         //
                             "NetworkMode", "none",                                                      //
                             "RestartPolicy", "Name", "unless-stopped",                                  //
                             "LogConfig", "Type", "json-file", "Config", "max-size", "10m", "max-file", "3",
                             "Ulimits", descriptor_limits(), //
                             "Init", false, // it could not signal the daemon, who is another user
                             "Mounts");
    return json_pack("{s:s, s:s, s:o, s:[], s:[s], s:{s:[s]}, s:s, s:o, s:o}", //
                     "Image", image,                                           //
                     "User", user,                                             //
                     "Entrypoint", command_entrypoint(),                       //
                     "Cmd",                                                    //
                     "Env", "AGENTD_CA_FILE=" CA_PATH,                         //
                     "Healthcheck", "Test", "NONE",                            //
                     "StopSignal", "SIGTERM",                                  //
                     "Labels", labels_new(plan, agent, role),                  //
                     "HostConfig", host);
}

json_t *container_host(const json_t *container) {
    return jget(container, "HostConfig");
}

void container_configure(json_t *container, json_t *members) {
    json_object_update_new(container_host(container), members);
}

void container_add_arguments(json_t *container, json_t *arguments) {
    json_array_extend(jget(container, "Cmd"), arguments);
    json_decref(arguments);
}

void container_add_volume(json_t *container, const Volume *volume) {
    json_t *labels = json_copy(jget(container, "Labels"));
    json_object_del(labels, LABEL_SHAPE);
    json_object_del(labels, LABEL_AGENT);
    jset(labels, LABEL_AGENT, json_text(volume->agent));
    jset(labels, LABEL_ROLE, json_text(volume->stored ? ROLE_STORED : ROLE_PASSING));
    AUTO(char) name = name_of_part(jstr(labels, LABEL_SWARM), volume->agent, volume->part);
    json_array_append_new(jget(container_host(container), "Mounts"),
                          json_pack("{s:s, s:s, s:s, s:b, s:{s:b, s:o}}", "Type", "volume", "Source", name,
                                    "Target", volume->target, "ReadOnly", volume->read_only, "VolumeOptions",
                                    "NoCopy", !volume->from_image, "Labels", labels));
}

void container_add_bind(json_t *container, const char *source, const char *target, bool read_only) {
    json_t *mounts = jget(container_host(container), "Mounts");
    EACH_ITEM(mounts, earlier)
        if (jstr_is(earlier, "Target", target)) { /* the engine refuses two, so the later one wins here */
            json_array_remove(mounts, earlier_index);
            break;
        }
    json_array_append_new(mounts, json_pack("{s:s, s:s, s:s, s:b}", "Type", "bind", "Source", source,
                                            "Target", target, "ReadOnly", read_only));
}

static Op *create(Job *job) {
    return engine_start(ENGINE_POST(jget(job->state, "container")), NEXT_ANYWAY(job),
                        "/containers/create?name=%s", jstr(job->state, "name"));
}

static Op *look_for_namesake(Job *job) {
    if (!job->failure) {
        job_set(job, "id", json_incref(jget(job->last, "Id")));
        return NULL;
    }
    if (!strstr(job->failure->message, "already in use") || jbool(job->state, "retried"))
        return job_end(job, MOVE(job->failure), NULL);
    return engine_start(ENGINE_GET, NEXT(job), "/containers/%s/json", jstr(job->state, "name"));
}

static Op *remove_leftover(Job *job) {
    if (jget(job->state, "id"))
        return NULL;
    const json_t *theirs = jget(job->last, "Config"), *ours = jget(job->state, "container");
    const char *swarm = label_of(theirs, LABEL_SWARM);
    if (!text_is(swarm, label_of(ours, LABEL_SWARM)) ||
        !text_is(label_of(theirs, LABEL_AGENT) ?: "", label_of(ours, LABEL_AGENT) ?: "")) {
        Error *err =
            error_new(ERR_CONFLICT, "the name %s is taken by a container %s%s", jstr(job->state, "name"),
                      swarm ? "of the swarm " : "that swarmctl did not make", swarm ?: "");
        return job_end(job, error_remedy(err, "give this swarm another name, with --name"), NULL);
    }
    job_set(job, "retried", json_true());
    return job_repeat(job, container_remove_start(jstr(job->last, "Id"), NEXT(job)));
}

static Op *start(Job *job) {
    return engine_start(ENGINE_POST(NULL), NEXT(job), "/containers/%s/start", jstr(job->state, "id"));
}

static Op *give_id(Job *job) {
    return job_end(job, NULL, json_incref(jget(job->state, "id")));
}

Op *container_launch_start(const char *name, const json_t *container, Then then) {
    static Step *const steps[] = {create, look_for_namesake, remove_leftover, start, give_id, NULL};
    return job_start(steps, json_pack("{s:s, s:O}", "name", name, "container", container), then);
}

static Op *stop(Job *job) {
    return engine_start(ENGINE_POST(NULL), NEXT_ANYWAY(job), "/containers/%s/stop?t=%d",
                        jstr(job->state, "id"), STOP_SECONDS);
}

static Op *delete (Job *job) {
    return engine_start(ENGINE_DELETE, NEXT_ANYWAY(job), "/containers/%s?force=1&v=1",
                        jstr(job->state, "id"));
}

static Op *await_other_remover(Job *job) {
    if (!job->failure)
        return NULL;
    if (!strstr(job->failure->message, "already in progress"))
        return job_end(job, MOVE(job->failure), NULL);
    return engine_start(&(EngineCall){.http.method = "POST", .absent_ok = true}, NEXT(job),
                        "/containers/%s/wait?condition=removed", jstr(job->state, "id"));
}

Op *container_remove_start(const char *id, Then then) {
    static Step *const steps[] = {stop, delete, await_other_remover, NULL};
    return job_start(steps, json_pack("{s:s}", "id", id), then);
}

Op *containers_list_start(const char *swarm, const char *agent, const char *role, Then then) {
    AUTO(char) filter = labels_filter(swarm, agent, role);
    return engine_start(ENGINE_GET, then, "/containers/json?all=1&%s", filter);
}
