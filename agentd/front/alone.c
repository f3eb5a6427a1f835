/* agentd front: the front door in a process of its own, with no model, tools or journal. */
#include <systemd/sd-daemon.h>

#include "agentd/front/server.h"
#include "lib/base/file.h"
#include "lib/base/log.h"

/* For the Ops that a halt has cancelled to end. */
enum { DRAIN_MS = 50 };

static Error *read_launch(int argc, char **argv, Launch *launch) {
    Error *err = launch_parse(argc, argv, launch);
    if (!err && (launch->front_state_dir || launch->record_path))
        err = error_new(ERR_INVALID, "a front door alone takes only --spec, --state and --listen");
    return err;
}

static Error *read_spec(const char *path, Spec **out) {
    AUTO(json_t) json = NULL;
    AUTO(Spec) spec = NULL;
    Error *err = file_read_json(path, &json) ?: spec_read_for_front_door(json, &spec);
    if (err)
        return err;
    if (!MAP_FIND(spec->agents, spec->name))
        return error_new(ERR_INVALID, "the spec's \"agents\" must have the first agent, %s", spec->name);
    *out = MOVE(spec);
    return NULL;
}

static Error *serve(const ServerOptions *options, const bool *stopping) {
    Server *server = NULL;
    Error *err = server_open(options, &server) ?: server_listen(server);
    if (!err) {
        log_info(NULL, "the front door is ready, and its first agent is %s", options->spec->name);
        sd_notify(0, "READY=1");
        loop_run_until(stopping);
    }
    sd_notify(0, "STOPPING=1");
    server_halt(server);
    error_free(AWAIT(NULL, op_sleep(DRAIN_MS, AWAITED)));
    server_free(server);
    return err;
}

static Error *run_alone(int argc, char **argv) {
    Launch launch;
    AUTO(Spec) spec = NULL;
    Error *err = read_launch(argc, argv, &launch) ?: read_spec(launch.spec_path, &spec);
    if (err)
        return err;
    const bool *stopping = launch_prepare_process();
    spec_register_secrets(spec);
    http_set_network(spec->network.json);
    AUTO(Store) store = NULL;
    int listener = -1;
    err = http_listen(launch.listen, &listener);
    if (!err && spec->tls)
        err = http_use_tls(spec->tls->json);
    err = err ?: store_open(&(StoreOptions){.front_dir = launch.state_dir, .agent = spec->name}, &store);
    return err ?: serve(&(ServerOptions){.store = store, .spec = spec, .listener = listener}, stopping);
}

static const Mode front_mode = {"front", run_alone};
TABLE_ROW(agentd_modes, front_mode);
