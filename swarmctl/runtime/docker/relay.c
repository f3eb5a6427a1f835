/* A bridge network cannot reach the host's loopback. For each port there that an agent is configured to use,
 * a container on the host's network serves a unix socket in a volume that only the daemons can enter. */
#include "swarmctl/runtime/docker/docker.h"
#include "swarmctl/runtime/engine/container.h"
#include "swarmctl/runtime/engine/engine.h"
#include "swarmctl/runtime/engine/layout.h"
#include "swarmctl/runtime/engine/log_frames.h"
#include "swarmctl/runtime/engine/names.h"
#include "swarmctl/terminal/output.h"

enum { FIRST_LINE_TIMEOUT_MS = 20000 };

typedef struct {
    Op op;
    LogFrames frames;
} FirstLine;

static void line_arrived(const char *line, size_t length, void *op) {
    op_finish(op, NULL, json_textn(line, length));
}

static Error *data_arrived(const char *data, size_t length, void *user) {
    FirstLine *first = user;
    return log_frames_feed(&first->frames, data, length, line_arrived, first);
}

static void first_line_clear(void *self) {
    log_frames_clear(&((FirstLine *)self)->frames);
}

static Op *first_line_start(const char *id, Then then) {
    static const OpType type = {.size = sizeof(FirstLine), .clear = first_line_clear};
    FirstLine *first = op_new(&type, then);
    engine_start(&(EngineCall){.http.on_data = data_arrived, .slow = true}, THEN(first, op_forward),
                 "/containers/%s/logs?stdout=1&stderr=1&timestamps=1&follow=1", id);
    return op_limit(&first->op, FIRST_LINE_TIMEOUT_MS, error_new(ERR_TIMEOUT, "the relay did not start"));
}

char *docker_relay_name(const char *swarm, int port) {
    AUTO(char) part = xformat("localhost-%d", port);
    return name_of_part(swarm, NULL, part);
}

typedef struct {
    Sequence sequence;
    const Plan *plan;
    int port;
    char *id;
    Error *fault;
} Relay;

static void relay_clear(void *self) {
    Relay *relay = self;
    free(relay->id);
    error_free(relay->fault);
}

static Op *launch(void *self) {
    const Plan *plan = ((Relay *)self)->plan;
    const DockerPlan *docker = docker_plan(plan);
    int port = ((Relay *)self)->port;
    bool desktop = docker->facts.is_desktop; /* whose host network is its virtual machine's */
    AUTO(json_t) container =
        container_new(IDENTITY_OF(plan), NULL, ROLE_HELPER, docker->own_image, DAEMON_USER);
    container_configure(container, json_pack("{s:s}", "NetworkMode", desktop ? "bridge" : "host"));
    container_add_volume(container,
                         &(Volume){.target = LOOPBACK_DIR, .part = PART_LOOPBACK, .from_image = true});
    container_add_arguments(container, json_pack("[s, o, o]", "relay", json_textf(LOOPBACK_SOCKET, port),
                                                 json_textf("%d", port)));
    if (desktop)
        container_add_arguments(container, json_pack("[s]", "host.docker.internal"));
    AUTO(char) name = docker_relay_name(plan->swarm, port);
    return container_launch_start(name, container, NEXT(self));
}

/* The relay tries the port once its socket is ready, and says how that went. */
static Op *await_verdict(void *self) {
    Relay *relay = self;
    relay->id = xstrdup(json_string_value(relay->sequence.last));
    return first_line_start(relay->id, NEXT_ANYWAY(self));
}

/* A server that is not running yet is no fault, unless the engine would not reach it either way. */
static Error *judge(const char *verdict, int port, const EngineFacts *facts) {
    if (text_after(verdict, "reached"))
        return NULL;
    if (!text_after(verdict, "unreached"))
        return error_new(ERR_FAILED, "the relay failed: %s", verdict);
    if (!runtime_port_answers(NULL, port) && !facts->is_rootless) {
        output_progress("Nothing listens on localhost:%d yet", port);
        return NULL;
    }
    return error_remedy(error_new(ERR_FAILED, "this %sengine's containers have no way to it",
                                  facts->is_rootless ? "rootless " : ""),
                        "have the server listen on another address of this machine and name that in its URL, "
                        "or use --runtime process");
}

static Op *remove_if_useless(void *self) {
    Relay *relay = self;
    const char *verdict = json_string_value(relay->sequence.last) ?: "it exited";
    relay->fault =
        MOVE(relay->sequence.failure) ?: judge(verdict, relay->port, &docker_plan(relay->plan)->facts);
    if (!relay->fault)
        return NULL;
    relay->fault->kind = ERR_FAILED;
    return container_remove_start(relay->id, NEXT_ANYWAY(self));
}

static Op *finish(void *self) {
    return sequence_end(self, MOVE(((Relay *)self)->fault), NULL);
}

Op *docker_relay_start(const Plan *plan, int port, Then then) {
    static Step *const steps[] = {launch, await_verdict, remove_if_useless, finish, NULL};
    Relay *relay = sequence_new(sizeof *relay, relay_clear, then);
    relay->plan = plan;
    relay->port = port;
    relay->sequence.doing = xformat("reach localhost:%d on the host", port);
    return sequence_run(relay, steps);
}
