/* The daemon's life: start, serve, stop. */
#include <getopt.h>
#include <signal.h>
#include <stdio.h>
#include <sys/stat.h>
#include <systemd/sd-daemon.h>

#include "agentd/front/server.h"
#include "agentd/model/client.h"
#include "agentd/run/registry.h"

#include "agentd/tasks/dispatch.h"
#include "agentd/telemetry/otlp.h"
#include "agentd/toolhost/isolation.h"
#include "agentd/triggers/schedules.h"
#include "lib/base/log.h"
#include "lib/net/http_client.h"

enum { LAST_EXPORT_MS = 200, CLOSE_TOOLS_MS = 700, STOP_TOOL_HOST_MS = 200 };

static const char usage[] = "Usage: agentd --spec FILE --state DIR [--listen HOST:PORT] [--record FILE]\n"
                            "              [--front-state DIR] [--user UID:GID --tool-user UID:GID]\n"
                            "              [-- TOOL HOST ARGUMENTS]\n"
                            "       agentd front --spec FILE --state DIR [--listen HOST:PORT]\n\n"
                            "Runs one agent, which swarmctl up does for you; or a front door alone.\n";

static Error *parse_launch(int argc, char **argv, Launch *launch) {
    static const struct option options[] = {
        {"spec", 1, 0, 0},      {"state", 1, 0, 0},  {"listen", 1, 0, 0},      {"user", 1, 0, 0},
        {"tool-user", 1, 0, 0}, {"record", 1, 0, 0}, {"front-state", 1, 0, 0}, {0}};
    const char **values[] = {&launch->spec_path, &launch->state_dir,   &launch->listen,         &launch->user,
                             &launch->tool_user, &launch->record_path, &launch->front_state_dir};
    *launch = (Launch){.listen = "127.0.0.1:9000"};
    optind = 0;
    for (int index, found; (found = getopt_long(argc, argv, "+:", options, &index)) != -1;) {
        if (found)
            return error_remedy(error_new(ERR_INVALID, "bad option %s", argv[optind - 1]), "agentd --help");
        *values[index] = optarg;
    }
    if (text_is(argv[optind - 1], "--"))
        launch->tool_host = argv + optind;
    if (!launch->spec_path || !launch->state_dir || (optind < argc && !launch->tool_host))
        return error_remedy(error_new(ERR_INVALID, "it needs --spec and --state, and no other words"),
                            "agentd --help");
    return NULL;
}

static void asked_to_stop(uint32_t number, void *flag) {
    *(bool *)flag = true;
}

static void set_flag(Error *err, json_t *result, void *flag) {
    error_free(err);
    json_decref(result);
    *(bool *)flag = true;
}

/* Gives up on `start` after a while, as a stop must be quick whatever a tool does. */
static void wait_at_most(uint64_t ms, Op *(*start)(Then then)) {
    static bool done;
    done = false;
    op_limit(start((Then){.done = set_flag, .user = &done}), ms, error_new(ERR_TIMEOUT, "too slow"));
    loop_run_until(&done);
}

static Op *close_agent_start(Then then) {
    return agent_close_start(agent_temporary(), then);
}

static void stop(Agent *agent, Server *server) {
    sd_notify(0, "STOPPING=1");
    server_halt(server);
    schedules_stop();

    tasks_halt();
    registry_halt();
    wait_at_most(LAST_EXPORT_MS, otlp_close_start);
    wait_at_most(CLOSE_TOOLS_MS, close_agent_start);
    wait_at_most(STOP_TOOL_HOST_MS, isolation_stop_start);
    server_free(server);
    store_close(MOVE(agent->store));
    log_info(NULL, "stopped");
    log_stop_batching();
}

static Error *serve(const Launch *launch) {
    static Watch signals[2];
    static bool stopping;
    int record_fd = -1, listener = -1;
    AUTO(Spec) spec = NULL;
    AUTO(SpecFile) spec_file = NULL;
    Error *err = http_listen(launch->listen, &listener) ?: isolation_start(launch, &record_fd);
    umask(077);
    signal(SIGXFSZ, SIG_IGN); /* a file size limit is one more way for the disk to be full */
    watch_signal(&signals[0], SIGTERM, asked_to_stop, &stopping);
    watch_signal(&signals[1], SIGINT, asked_to_stop, &stopping);
    err = err ?: spec_file_open(launch, &spec_file, &spec);
    if (!err && spec->tls)
        err = http_use_tls(spec->tls->json);
    if (err)
        return err;
    Agent *agent = agent_new(spec->name);
    StoreOptions store = {.state_dir = launch->state_dir,
                          .front_dir = launch->front_state_dir,
                          .agent = agent->name,
                          .on_change = run_journal_changed,
                          .user = agent};
    err = store_open(&store, &agent->store);
    if (err)
        return err;
    model_client_record_to(agent->models, record_fd);
    Server *server = NULL;
    err = server_open(&(ServerOptions){agent, agent->store, spec, spec_file, listener}, &server);
    err = err ?: AWAIT(NULL, registry_resume_start(agent, AWAITED));
    err = err ?: AWAIT(NULL, tasks_resume_start(AWAITED));
    err = err ?: server_listen(server);
    if (!err) {
        log_info(NULL, "%s is ready, on the model %s", agent->name, agent->settings->model->label);
        log_start_batching();
        schedules_follow_spec();
        sd_notify(0, "READY=1");
        loop_run_until(&stopping);
    }
    stop(agent, server);
    return err;
}

int agentd_main(int argc, char **argv) {
    const char *first = argc > 1 ? argv[1] : "";
    EACH_ROW(Mode, agentd_modes, mode)
        if (text_is(first, mode->name))
            return error_report("agentd", mode->run(argc - 1, argv + 1));
    if (text_is(first, "--help") || text_is(first, "--version")) {
        fputs(text_is(first, "--help") ? usage : "agentd " VERSION "\n", stdout);
        return 0;
    }
    Launch launch;
    return error_report("agentd", parse_launch(argc, argv, &launch) ?: serve(&launch));
}
