#include "agentd/launch/launch.h"

#include <getopt.h>
#include <pthread.h>
#include <signal.h>
#include <sys/stat.h>

#include "lib/base/memory_cap.h"

Error *launch_parse(int argc, char **argv, Launch *launch) {
    static const struct option options[] = {{"spec", 1, 0, 0},        {"state", 1, 0, 0},
                                            {"listen", 1, 0, 0},      {"record", 1, 0, 0},
                                            {"front-state", 1, 0, 0}, {0}};
    const char **values[] = {&launch->spec_path, &launch->state_dir, &launch->listen, &launch->record_path,
                             &launch->front_state_dir};
    *launch = (Launch){.listen = "127.0.0.1:9000"};
    optind = 0;
    for (int index, found; (found = getopt_long(argc, argv, "+:", options, &index)) != -1;) {
        if (found)
            return error_remedy(error_new(ERR_INVALID, "bad option %s", argv[optind - 1]), "agentd --help");
        *values[index] = optarg;
    }
    if (!launch->spec_path || !launch->state_dir || optind < argc)
        return error_remedy(error_new(ERR_INVALID, "it needs --spec and --state, and no other words"),
                            "agentd --help");
    return NULL;
}

static void asked_to_stop(uint32_t number, void *flag) {
    *(bool *)flag = true;
}

/* The usual 8 MiB for each thread would count against a limit on data, used or not. */
static void shrink_thread_stacks(void) {
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, 2 * MIB);
    pthread_setattr_default_np(&attributes);
    pthread_attr_destroy(&attributes);
}

const bool *launch_prepare_process(void) {
    static Watch signals[2];
    static bool stopping;
    umask(077);
    shrink_thread_stacks();
    memory_watch_cgroups("");
    signal(SIGXFSZ, SIG_IGN); /* a file size limit is one more way for the disk to be full */
    watch_signal(&signals[0], SIGTERM, asked_to_stop, &stopping);
    watch_signal(&signals[1], SIGINT, asked_to_stop, &stopping);
    return &stopping;
}
