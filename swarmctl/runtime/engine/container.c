#include "swarmctl/runtime/engine/container.h"

#include <sys/resource.h>

#include "swarmctl/runtime/engine/command.h"
#include "swarmctl/runtime/engine/engine.h"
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

json_t *container_new(Identity identity, const char *agent, const char *role, const char *image,
                      const char *user) {
    json_t *host = json_pack("{s:b, s:[s], s:[s], s:s, s:{s:s}, s:{s:s, s:{s:s, s:s}}, s:o, s:b, s:[]}", //
                             "ReadonlyRootfs", true,                                                     //
                             "CapDrop", "ALL",                                                           //
                             "SecurityOpt", "no-new-privileges",                                         //
                             "NetworkMode", "none",                                                      //
                             "RestartPolicy", "Name", "unless-stopped",                                  //
                             "LogConfig", "Type", "json-file", "Config", "max-size", "10m", "max-file", "3",
                             "Ulimits", descriptor_limits(), //
                             "Init", false, // tools cannot signal a tool host that is the first process
                             "Mounts");
    return json_pack("{s:s, s:s, s:o, s:[], s:[s], s:{s:[s]}, s:s, s:o, s:o}", //
                     "Image", image,                                           //
                     "User", user,                                             //
                     "Entrypoint", command_entrypoint(),                       //
                     "Cmd",                                                    //
                     "Env", "AGENTD_CA_FILE=" CA_PATH,                         //
                     "Healthcheck", "Test", "NONE",                            //
                     "StopSignal", "SIGTERM",                                  //
                     "Labels", labels_new(identity, agent, role),              //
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
    jset(labels, LABEL_ROLE, json_text(volume->stored ? ROLE_STORED : ROLE_TRANSIENT));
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

typedef struct {
    Sequence sequence;
    char *name, *id;
    json_t *container;
    bool has_retried;
} Launch;

static void launch_clear(void *self) {
    Launch *launch = self;
    free(launch->name);
    free(launch->id);
    json_decref(launch->container);
}

static Op *create(void *self) {
    Launch *launch = self;
    return engine_start(ENGINE_POST(launch->container), NEXT_ANYWAY(self), "/containers/create?name=%s",
                        launch->name);
}

static Op *look_up_if_name_is_taken(void *self) {
    Launch *launch = self;
    if (!launch->sequence.failure) {
        launch->id = xstrdup(jstr_or(launch->sequence.last, "Id", ""));
        return NULL;
    }
    if (!strstr(launch->sequence.failure->message, "already in use") || launch->has_retried)
        return sequence_end(self, MOVE(launch->sequence.failure), NULL);
    return engine_start(ENGINE_GET, NEXT(self), "/containers/%s/json", launch->name);
}

static Op *remove_leftover(void *self) {
    Launch *launch = self;
    if (launch->id)
        return NULL;
    const json_t *theirs = jget(launch->sequence.last, "Config"), *ours = launch->container;
    const char *swarm = label_of(theirs, LABEL_SWARM);
    if (!text_is(swarm, label_of(ours, LABEL_SWARM)) ||
        !text_is(label_of(theirs, LABEL_AGENT) ?: "", label_of(ours, LABEL_AGENT) ?: "")) {
        const char *whose = swarm ? "of the swarm " : "that swarmctl did not make";
        Error *err = error_new(ERR_CONFLICT, "the name %s is taken by a container %s%s", launch->name, whose,
                               swarm ?: "");
        return sequence_end(self, error_remedy(err, "give this swarm another name, with --name"), NULL);
    }
    launch->has_retried = true;
    return sequence_repeat(self, container_remove_start(jstr(launch->sequence.last, "Id"), NEXT(self)));
}

static Op *start(void *self) {
    return engine_start(ENGINE_POST(NULL), NEXT(self), "/containers/%s/start", ((Launch *)self)->id);
}

static Op *give_id(void *self) {
    return sequence_end(self, NULL, json_text(((Launch *)self)->id));
}

Op *container_launch_start(const char *name, const json_t *container, Then then) {
    static Step *const steps[] = {create, look_up_if_name_is_taken, remove_leftover, start, give_id, NULL};
    Launch *launch = sequence_new(sizeof *launch, launch_clear, then);
    launch->name = xstrdup(name);
    launch->container = json_share(container);
    return sequence_run(launch, steps);
}

typedef struct {
    Sequence sequence;
    char *id;
} Removal;

static void removal_clear(void *self) {
    free(((Removal *)self)->id);
}

static Op *stop(void *self) {
    Removal *removal = self;
    return engine_start(ENGINE_POST(NULL), NEXT_ANYWAY(self), "/containers/%s/stop?t=%d", removal->id,
                        STOP_SECONDS);
}

static Op *remove_stopped(void *self) {
    Removal *removal = self;
    return engine_start(ENGINE_DELETE, NEXT_ANYWAY(self), "/containers/%s?force=1&v=1", removal->id);
}

static Op *await_other_remover(void *self) {
    Removal *removal = self;
    const Error *failure = removal->sequence.failure;
    if (!failure || !strstr(failure->message, "already in progress"))
        return sequence_check(self, MOVE(removal->sequence.failure));
    return engine_start(&(EngineCall){.http.method = "POST", .absent_ok = true}, NEXT(self),
                        "/containers/%s/wait?condition=removed", removal->id);
}

Op *container_remove_start(const char *id, Then then) {
    static Step *const steps[] = {stop, remove_stopped, await_other_remover, NULL};
    Removal *removal = sequence_new(sizeof *removal, removal_clear, then);
    removal->id = xstrdup(id);
    return sequence_run(removal, steps);
}

Op *containers_list_start(const char *swarm, const char *agent, const char *role, Then then) {
    AUTO(char) filter = labels_filter(swarm, agent, role);
    return engine_start(ENGINE_GET, then, "/containers/json?all=1&%s", filter);
}
