/* Tells of attempts. In a run, each is a `host` record, which gives the user's events and the model's notes;
 * outside one, a refusal goes to the log. Models choose host names, so an owner reports each once, and only
 * so many. */
#include "agentd/run/network_internal.h"
#include "lib/base/log.h"
#include "lib/base/redact.h"

enum { PASSED_LIMIT = 32, REFUSED_LIMIT = 8, LOG_AGAIN_MS = 60000 };

/* What it has reported starts afresh for each run, and for the log after a while. */
static Reported *reported_to(NetworkOwner *owner, const Run *run) {
    Reported *reported = &owner->reported;
    const char *trace_id = run ? run->trace_id : "";
    bool is_stale = !run && clock_monotonic_ms() - reported->since_ms > LOG_AGAIN_MS;
    if (!reported->keys || is_stale || !text_is(reported->trace_id.text, trace_id)) {
        json_decref(reported->keys);
        *reported = (Reported){.keys = json_object(), .since_ms = clock_monotonic_ms()};
        snprintf(reported->trace_id.text, sizeof reported->trace_id.text, "%s", trace_id);
    }
    return reported;
}

/* Returns whether it is new. `destination` may be NULL. */
static bool add_key(Reported *reported, const Destination *destination, Verdict verdict) {
    AUTO(char) key = xformat("%d %s", verdict, destination ? destination_text(destination).text : "");
    bool is_new = !jget(reported->keys, key);
    jset(reported->keys, key, json_true());
    return is_new;
}

/* Returns whether to report it. One more than the limit passes, to say that there are more. */
static bool mark_reported(NetworkOwner *owner, const Run *run, const Destination *destination,
                          Verdict verdict) {
    Reported *reported = reported_to(owner, run);
    bool refuses = verdict_refuses(verdict);
    size_t *count = refuses ? &reported->refused : &reported->passed;
    if (*count > (refuses ? REFUSED_LIMIT : PASSED_LIMIT) || !add_key(reported, destination, verdict))
        return false;
    ++*count;
    return true;
}

/* The caller frees the text. */
static char *name_of(const NetworkOwner *owner) {
    return owner->has_ended ? xformat("a program that %s left running", owner->name) : xstrdup(owner->name);
}

/* The host is redacted here and not by the record, as an outcome must repeat that of its `asked` record even
 * if the name has become a secret since. */
static void record(const NetworkOwner *owner, Run *run, const Destination *destination, Verdict verdict,
                   const Error *refusal) {
    AUTO(char) name = name_of(owner);
    AUTO(json_t) shown = destination ? redact_text(destination->host) : NULL;
    HostRecord host = {.source = name,
                       .call_id = owner->call_id,
                       .host = json_string_value(shown),
                       .port = destination ? destination->port : 0,
                       .verdict = verdict_name(verdict),
                       .refusal = refusal};
    run_record(run, &(Record){.type = RECORD_HOST, .host = host});
}

static Error *unnamed_refusal(const char *message) {
    return error_remedy(error_code(error_new(ERR_FORBIDDEN, "%s", message), REFUSAL_CODE),
                        "`swarmctl network` lists the hosts that were tried");
}

static void keep_unheard(NetworkOwner *owner, const Destination *destination, Verdict verdict) {
    EACH_OF(owner->unheard, kept)
        if (text_is(kept->destination.host, destination->host) && kept->destination.port == destination->port)
            return;
    if (!owner->unheard.count && owner->scope_text)
        owner->network->owners_with_unheard++;
    if (owner->unheard.count < REFUSED_LIMIT)
        *LIST_ADD(owner->unheard) = (UnheardRefusal){*destination, verdict};
}

void network_drop_unheard(NetworkOwner *owner) {
    if (owner->unheard.count && owner->scope_text)
        owner->network->owners_with_unheard--;
    free(owner->unheard.items);
    memset(&owner->unheard, 0, sizeof owner->unheard);
}

static void report(NetworkOwner *owner, Run *run, const Destination *destination, Verdict verdict,
                   const Error *refusal) {
    if (!run && refusal)
        keep_unheard(owner, destination, verdict);
    if ((!run && !refusal) || !mark_reported(owner, run, destination, verdict))
        return;
    bool is_past_limit =
        refusal ? owner->reported.refused > REFUSED_LIMIT : owner->reported.passed > PASSED_LIMIT;
    AUTO(Error) more = refusal && is_past_limit ? unnamed_refusal("more connections were refused") : NULL;
    const Error *shown = more ?: refusal;
    if (shown)
        log_warn(run ? run->trace_id : NULL, "%s: %s; %s", owner->name, shown->message, shown->remedy);
    if (run)
        record(owner, run, is_past_limit ? NULL : destination, verdict, shown);
}

/* The host may be another user's, so it is not named. */
static void report_to_shared_calls(const NetworkOwner *server, Verdict verdict) {
    AUTO(Error) refusal =
        unnamed_refusal("its server was refused a connection while it also worked for another "
                        "conversation, so the host is not shown and nobody was asked");
    EACH_OF(server->calls, call) {
        Run *run = network_owner_run(*call);
        if (run && mark_reported(*call, run, NULL, verdict))
            record(*call, run, NULL, verdict, refusal);
    }
}

void network_note(void *network, const Origin *origin, const Destination *destination, Verdict verdict,
                  const Error *refusal) {
    network_count(network, destination, verdict, 1);
    NetworkOwner *maker = network_find_owner(network, origin);
    NetworkOwners owners = network_attribute(maker);
    EACH_OF(owners, owner)
        report(*owner, network_owner_run(*owner), destination, verdict, refusal);
    if (refusal && owners.items[0] == maker)
        report_to_shared_calls(maker, verdict);
    network_owners_clear(&owners);
}

void network_report_question(NetworkOwner *owner, Run *run, const Destination *destination) {
    add_key(reported_to(owner, run), destination, VERDICT_APPROVED);
    add_key(reported_to(owner, run), destination, VERDICT_DECLINED);
    record(owner, run, destination, VERDICT_ASKED, NULL);
}

char *network_owner_take_refusals(NetworkOwner *owner) {
    Buf lines = {0};
    EACH_OF(owner->unheard, kept) {
        AUTO(Error) refusal =
            verdict_refusal(&owner->network->agent->spec->egress, &kept->destination, kept->verdict);
        buf_printf(&lines, "%s%s; %s", lines.length ? "\n" : "", refusal->message, refusal->remedy);
    }
    network_drop_unheard(owner);
    return lines.data;
}

/* A background job may have been refused between two of its thread's runs. */
static void report_unheard(Network *network, Run *run) {
    EACH_ENTRY(NetworkOwner, &network->owners, owner) {
        if (!owner->unheard.count || !network_owner_shares_scope(owner, run))
            continue;
        EACH_OF(owner->unheard, kept) {
            AUTO(Error) refusal =
                verdict_refusal(&owner->network->agent->spec->egress, &kept->destination, kept->verdict);
            if (mark_reported(owner, run, &kept->destination, kept->verdict))
                record(owner, run, &kept->destination, kept->verdict, refusal);
        }
        network_drop_unheard(owner);
    }
}

static void add_note(Buf *notes, const HostRecord *host, const CallState *call, const char *result) {
    const Error *refusal = host->refusal;
    if (refusal && strstr(result, refusal->message) && strstr(result, refusal->remedy ?: ""))
        return;
    buf_puts(notes, "\n[network] ");
    if (!text_is(host->call_id, call->id))
        buf_printf(notes, "%s: ", host->source);
    if (refusal)
        buf_printf(notes, "%s; %s", refusal->message, refusal->remedy ?: "");
    else
        buf_printf(notes, "%s is allowed now, but the attempt had ended before the answer came. Try again.",
                   host->host);
}

void network_add_notes(Run *run, const CallState *call, json_t **text) {
    Network *network = run->agent->network;
    if (network && network->owners_with_unheard)
        report_unheard(network, run);
    network_save_counts(run->agent);
    const char *result = json_string_value(*text) ?: "";
    AUTO_BUF notes = {0};
    EACH_RECORD(&run->state.hosts, record)
        if (state_host_is_news_for(&run->state, &record->host, call))
            add_note(&notes, &record->host, call, result);
    if (!notes.length)
        return;
    AUTO(json_t) before = *text;
    AUTO(json_t) shown = redact_text(notes.data);
    *text = json_textf("%s%s%s", result, text_ends_with(result, "\n") ? "" : "\n", json_string_value(shown));
}
