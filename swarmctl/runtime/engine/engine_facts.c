/* What kind of engine this is. */
#include <limits.h>

#include "swarmctl/runtime/engine/engine.h"
#include "swarmctl/runtime/engine/job.h"

json_t *engine_facts_of(const json_t *info) {
    char host[HOST_NAME_MAX + 1] = "";
    gethostname(host, sizeof host);
    const json_t *options = jget(info, "SecurityOptions");
    bool desktop = strstr(jstr_or(info, "OperatingSystem", ""), "Docker Desktop");
    bool rootless = json_array_has(options, "name=rootless");
    /* Docker Desktop maps this user to root as a rootless engine does, except under WSL. */
    bool is_root = rootless || (desktop && !strcasestr(jstr_or(info, "KernelVersion", ""), "microsoft"));
    return json_pack("{s:s, s:I, s:b, s:b, s:b, s:b, s:b, s:o}",         //
                     "version", jstr_or(info, "ServerVersion", ""),      //
                     "cpus", (json_int_t)jint(info, "NCPU"),             //
                     "desktop", desktop,                                 //
                     "rootless", rootless,                               //
                     "remapped", json_array_has(options, "name=userns"), //
                     "local", !desktop && jstr_is(info, "Name", host),   //
                     "copies_images",
                     jstr_is(info, "Driver", "fuse-overlayfs") || jstr_is(info, "Driver", "vfs"), //
                     "tool_user", json_textf("%u:%u", is_root ? 0 : getuid(), is_root ? 0 : getgid()));
}

static Op *ask_info(Job *job) {
    return engine_start(ENGINE_GET, NEXT(job), "/info");
}

static Op *give_facts(Job *job) {
    if (jget(job->last, "BuildahVersion")) {
        Error *err =
            error_new(ERR_FAILED,
                      "the engine at %s is Podman %s, which cannot run agents: a container's volumes do not "
                      "keep the owners that an upload gives them, so the daemon could not open its journal",
                      engine_socket(), jstr_or(job->last, "ServerVersion", ""));
        return job_end(job, error_remedy(err, "point DOCKER_HOST at Docker, or use --runtime process"), NULL);
    }
    return job_end(job, NULL, engine_facts_of(job->last));
}

Op *engine_facts_start(Then then) {
    static Step *const steps[] = {ask_info, give_facts, NULL};
    return job_start(steps, NULL, then);
}
