#include "agentd/daemon/journal_upgrade.h"

#include <fcntl.h>

#include "agentd/run/upgrade.h"
#include "agentd/store/conversion.h"
#include "lib/base/log.h"
#include "lib/base/memory_cap.h"
#include "lib/net/http_server.h"
#include "lib/spec/journal.h"

/* Through a short conversion, callers just wait to be accepted, as they do through any start. */
enum { SILENT_MS = 1000, STOP_CHECK_MS = 50 };

typedef struct {
    const char *agent;
    int listener;
    const bool *stopping;
    Op *op;
    ConversionProgress progress;
    Timer silence, stop_check;
} Upgrade;

/* No token can be checked yet, so it gives no more than a share. */
static Error *refuse(Exchange *exchange, void *self) {
    const Upgrade *upgrade = self;
    int64_t percent = 100 * upgrade->progress.runs_done / MAX(upgrade->progress.runs, 1);
    Error *err =
        error_new(ERR_UNAVAILABLE, "%s is converting its journal to a new format: %d%% of its runs are done",
                  upgrade->agent, (int)percent);
    return error_remedy(error_code(err, JOURNAL_CONVERTING), "again when it has finished");
}

static void release_nothing(void *state) {
}

static void start_refusing(void *self) {
    static const HttpService service = {.admit = refuse, .release = release_nothing};
    Upgrade *upgrade = self;
    AUTO(Error) err = http_serve(fcntl(upgrade->listener, F_DUPFD_CLOEXEC, 0), &service, upgrade);
    if (err)
        log_warn(NULL, "callers cannot be told of the conversion: %s", err->message);
}

static void check_stop(void *self) {
    Upgrade *upgrade = self;
    if (*upgrade->stopping)
        op_cancel(upgrade->op);
    else
        timer_set(&upgrade->stop_check, STOP_CHECK_MS, check_stop, upgrade);
}

Error *journal_upgrade(Store *store, const char *agent, int listener, const bool *stopping) {
    static const RunUpgrader upgrader = {run_upgrade_new, run_upgrade_record, run_upgrade_later,
                                         run_upgrade_free};
    AUTO(json_t) is_needed = NULL;
    Error *err = AWAIT(&is_needed, store_needs_conversion_start(store, AWAITED));
    if (err || !is_needed)
        return error_wrap(err, "read the journal");

    log_info(NULL, "converting the journal to a new format");
    Upgrade upgrade = {.agent = agent, .listener = listener, .stopping = stopping};
    upgrade.op = store_convert_start(store, &upgrader, &upgrade.progress, AWAITED);
    timer_set(&upgrade.silence, SILENT_MS, start_refusing, &upgrade);
    check_stop(&upgrade);
    err = AWAIT(NULL, upgrade.op);
    timer_clear(&upgrade.silence);
    timer_clear(&upgrade.stop_check);
    http_serve_stop();
    /* The exchanges end on the next turns, and must not outlive the service that they began under. */
    error_free(AWAIT(NULL, op_sleep(1, AWAITED)));
    memory_trim();

    if (error_is(err, ERR_CANCELLED))
        error_free(MOVE(err));
    else if (!err && !store_fault(store))
        log_info(NULL, "converted %lld runs", (long long)upgrade.progress.runs_done);
    if (error_is(err, ERR_STORAGE))
        err = error_remedy(
            err, "free some disk space, then swarmctl up; nothing is lost, and it goes on from there");
    return error_wrap(err, "convert the journal to a new format");
}
