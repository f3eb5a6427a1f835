/* What kind of engine this is. */
#include <limits.h>
#include <stdio.h>

#include "swarmctl/runtime/engine/engine.h"

EngineFacts engine_facts_of(const json_t *info) {
    char host[HOST_NAME_MAX + 1] = "";
    gethostname(host, sizeof host);
    const json_t *options = jget(info, "SecurityOptions");
    bool desktop = strstr(jstr_or(info, "OperatingSystem", ""), "Docker Desktop");
    bool rootless = json_array_has(options, "name=rootless");
    /* Docker Desktop maps this user to root as a rootless engine does, except under WSL. */
    bool is_root = rootless || (desktop && !strcasestr(jstr_or(info, "KernelVersion", ""), "microsoft"));
    EngineFacts facts = {.cpus = jint(info, "NCPU"),
                         .is_desktop = desktop,
                         .is_rootless = rootless,
                         .is_remapped = json_array_has(options, "name=userns"),
                         .is_local = !desktop && jstr_is(info, "Name", host),
                         .copies_images =
                             jstr_is(info, "Driver", "fuse-overlayfs") || jstr_is(info, "Driver", "vfs")};
    snprintf(facts.version, sizeof facts.version, "%s", jstr_or(info, "ServerVersion", ""));
    snprintf(facts.tool_user, sizeof facts.tool_user, "%u:%u", is_root ? 0 : getuid(),
             is_root ? 0 : getgid());
    return facts;
}

typedef struct {
    Sequence sequence;
    EngineFacts *facts;
} Query;

static Op *ask_info(void *self) {
    return engine_start(ENGINE_GET, NEXT(self), "/info");
}

static Op *read_facts(void *self) {
    Query *query = self;
    const json_t *info = query->sequence.last;
    if (jget(info, "BuildahVersion")) {
        Error *err =
            error_new(ERR_FAILED,
                      "the engine at %s is Podman %s, which cannot run agents: a container's volumes do not "
                      "keep the owners that an upload gives them, so the daemon could not open its journal",
                      engine_socket(), jstr_or(info, "ServerVersion", ""));
        return sequence_end(self, error_remedy(err, "point DOCKER_HOST at Docker, or use --runtime process"),
                            NULL);
    }
    *query->facts = engine_facts_of(info);
    return NULL;
}

Op *engine_facts_start(EngineFacts *facts, Then then) {
    static Step *const steps[] = {ask_info, read_facts, NULL};
    Query *query = sequence_new(sizeof *query, NULL, then);
    query->facts = facts;
    return sequence_run(query, steps);
}
