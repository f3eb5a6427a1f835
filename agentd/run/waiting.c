#include "agentd/run/waiting.h"

#include "agentd/run/registry.h"
#include "lib/base/redact.h"

static const char *const reason_names[] = {
    [WAIT_PROVIDER] = "provider",
    [WAIT_RATE_LIMIT] = "rate_limit",
    [WAIT_MEMORY] = "memory",
};

void waiting_set(Run *run, WaitReason reason, const char *message) {
    if (run->state.stop || run->state.end)
        message = NULL;
    unsigned bit = 1U << reason;
    run->wait_reasons = message ? run->wait_reasons | bit : run->wait_reasons & ~bit;
    const char *said = jstr(state_own_wait(&run->state, reason_names[reason]), "message");
    AUTO(json_t) clean = message ? redact_text(message) : NULL;
    message = json_string_value(clean);
    if (said != message && !text_is(said, message))
        run_record(run, &(Record){.type = RECORD_WAITING, .waiting = {reason_names[reason], message}});
}

/* Several calls may wait at once. The run shows the latest wait, until the last of them is over. */
static void note_model_wait(const ModelWait *wait, void *user) {
    Run *run = user;
    run->model_waits += wait ? 1 : -1;
    if (!wait && run->model_waits)
        return;
    waiting_set(run, WAIT_PROVIDER, wait && !wait->is_rate_limit ? wait->message : NULL);
    waiting_set(run, WAIT_RATE_LIMIT, wait && wait->is_rate_limit ? wait->message : NULL);
}

Patience waiting_patience(const Run *run) {
    const Message *reply = run->state.last_reply;
    return (Patience){.retry_ms = run->pinned->limits.model_retry_timeout_ms,
                      .known_model = reply && reply->usage ? reply->usage->model : NULL,
                      .on_wait = note_model_wait,
                      .user = (Run *)run};
}

Error *waiting_explain(const Run *run, Error *err) {
    const json_t *wait = json_object_iter_value(json_object_iter(run->state.waits));
    if (!wait)
        return err;
    AUTO(char) message = err->message;
    err->message =
        xformat("%s, while %s was waiting for %s", message, jstr(wait, "agent"), jstr(wait, "message"));
    return err;
}

void waiting_advance(Run *run) {
    if (!json_object_size(run->state.waits))
        return;
    for (WaitReason reason = 0; reason < WAIT_REASON_COUNT; reason++)
        if (run->state.stop || !(run->wait_reasons & 1U << reason))
            waiting_set(run, reason, NULL);
}

static void count_wait(json_t *by_message, const json_t *wait) {
    json_t *item = jget(by_message, jstr(wait, "message"));
    if (!item) {
        item = json_pack("{s:O, s:O}", "reason", jget(wait, "reason"), "message", jget(wait, "message"));
        jset(by_message, jstr(wait, "message"), item);
    }
    jset(item, "runs", json_integer(jint(item, "runs") + 1));
    if (!jget(item, "since") || strcmp(jstr(wait, "since"), jstr(item, "since")) < 0)
        jset(item, "since", json_share(jget(wait, "since")));
}

json_t *waiting_summary(const Agent *agent) {
    AUTO(json_t) by_message = json_object();
    EACH_ENTRY(Run, registry_live_runs(agent), run)
        EACH_MEMBER(run->state.waits, key, wait)
            if (jstr_is(wait, "trace_id", run->trace_id))
                count_wait(by_message, wait);
    json_t *items = json_array();
    EACH_MEMBER(by_message, message, item)
        json_array_append(items, item);
    return items;
}
