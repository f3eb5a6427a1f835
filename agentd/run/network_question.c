/* `otherwise: ask`. Invariants:
 *
 * - A run asks once about a host, whatever the port and however many connections wait. The answer holds for
 *   the rest of that run; "always" holds for its scope.
 * - While a question is open, the run has an `asked` host record for each call that waits on it. Those keep
 *   the calls from ending and the run from going on, so neither a program that gives up nor a restart loses
 *   the question. Each is replaced by a record of the outcome.
 * - A connection goes ahead only once the answer is on disk. */
#include "agentd/run/network_internal.h"
#include "agentd/run/question.h"
#include "lib/base/redact.h"
#include "lib/base/sequence.h"

enum { OPEN_LIMIT = 32, QUESTIONS_PER_RUN = 100 };

/* One connection, until the policy's question about it is settled. */
typedef struct {
    Sequence sequence;
    Network *network;
    Origin origin;
    Destination destination;
    NetworkOwner *maker;
    NetworkOwners owners; /* the first one's run asks */
} Asking;

/* The part of that in which it waits for a person. It gives true, or fails with their refusal, or gives NULL
 * if the question was withdrawn. The run may have ended by the time that is read. */
typedef struct HostWait {
    Op op;
    LIST_ENTRY(HostWait) link;
    Asking *asking;
    Id trace_id;
} HostWait;

static Destination destination_of(const HostRecord *host) {
    Destination destination = {.port = (int)host->port};
    snprintf(destination.host, sizeof destination.host, "%s", host->host ?: "");
    return destination;
}

static bool is_about(const HostRecord *host, const NetworkOwner *owner, const Destination *destination) {
    return text_is(host->host, destination->host) && host->port == destination->port &&
           text_is(host->call_id ?: "", owner->call_id ?: "");
}

static Error *declined(const Run *run, const Destination *destination, const Answer *answer) {
    Error *refusal = verdict_refusal(&run->agent->spec->egress, destination, VERDICT_DECLINED);
    if (!text_is_blank(answer->reason)) {
        AUTO(char) message = refusal->message;
        refusal->message = xformat("%s (their reason: %s)", message, answer->reason);
    }
    return refusal;
}

/* A connection's side */

static void pause_limits(const Asking *asking, bool paused) {
    EACH_OF(asking->owners, at) {
        NetworkOwner *owner = *at;
        owner->waiting = paused ? owner->waiting + 1 : owner->waiting - 1;
        if (owner->work && (paused || !owner->waiting))
            op_pause_limits(owner->work, paused);
    }
}

static void host_wait_clear(void *self) {
    HostWait *wait = self;
    LIST_REMOVE(wait, link);
    pause_limits(wait->asking, false);
}

static Op *wait_start(Asking *asking, const Run *run, Then then) {
    static const OpType type = {.size = sizeof(HostWait), .clear = host_wait_clear};
    HostWait *wait = op_new(&type, then);
    wait->asking = asking;
    snprintf(wait->trace_id.text, sizeof wait->trace_id.text, "%s", run->trace_id);
    LIST_INSERT_HEAD(&asking->network->waits, wait, link);
    pause_limits(asking, true);
    return &wait->op;
}

/* Takes `refusal`. */
static Op *refuse(Asking *asking, Verdict verdict, Error *refusal) {
    network_note(asking->network, &asking->origin, &asking->destination, verdict, refusal);
    return sequence_end(asking, refusal, NULL);
}

static Op *refuse_unasked(Asking *asking, const char *why) {
    Error *refusal =
        verdict_refusal(&asking->network->agent->spec->egress, &asking->destination, VERDICT_UNLISTED);
    AUTO(char) message = refusal->message;
    refusal->message = xformat("%s, and %s", message, why);
    return refuse(asking, VERDICT_UNLISTED, refusal);
}

static Op *approve(Asking *asking) {
    const NetworkOwner *asker = asking->owners.items[0];
    if (asker != asking->maker)
        text_set(&asking->maker->approved_scope, asker->scope_text);
    return sequence_end(asking, NULL, json_true());
}

static bool is_on_disk(const Run *run, const Answer *answer) {
    return answer && run->synced > record_of(answer)->index;
}

static Op *follow_answer(void *self) {
    Asking *asking = self;
    const Run *run = network_owner_run(asking->owners.items[0]);
    const OwnQuestion *own = run ? question_find_host(run, asking->destination.host) : NULL;
    if (!own || !is_on_disk(run, own->answer) || !own->answer->by)
        return NULL;
    if (own->answer->approve)
        return approve(asking);
    return refuse(asking, VERDICT_DECLINED, declined(run, &asking->destination, own->answer));
}

static Op *find_grant(void *self) {
    Asking *asking = self;
    const char *scope = asking->owners.items[0]->scope_text;
    return scope ? question_host_grant_start(asking->network->agent, scope, asking->destination.host,
                                             NEXT_ANYWAY(self))
                 : NULL;
}

static size_t count_host_questions(const Run *run) {
    size_t count = 0;
    EACH_ENTRY(OwnQuestion, &run->state.own_questions, own)
        count += own->asked->question.host != NULL;
    return count;
}

static Op *ask(void *self) {
    Asking *asking = self;
    NetworkOwner *asker = asking->owners.items[0];
    const Destination *destination = &asking->destination;
    if (json_is_true(asking->sequence.last))
        return approve(asking);
    Run *run = network_owner_run(asker);
    if (!run || run->state.stop)
        return refuse_unasked(asking, "there was nobody to ask");
    AUTO(json_t) shown = redact_text(destination->host);
    if (!text_is(json_string_value(shown), destination->host))
        return refuse_unasked(asking, "its name holds a secret");
    size_t open = 0;
    bool is_recorded = false;
    EACH_RECORD(&run->state.hosts, record) {
        open += host_is_asked(&record->host);
        is_recorded =
            is_recorded || (host_is_asked(&record->host) && is_about(&record->host, asker, destination));
    }
    const OwnQuestion *own = question_find_host(run, destination->host);
    if (!own || (own->answer && !own->answer->by)) {
        if (open >= OPEN_LIMIT || count_host_questions(run) >= QUESTIONS_PER_RUN)
            return refuse_unasked(asking, "this run has asked about too many hosts");
        question_ask_host(run, destination, asker->name);
    }
    network_count(asking->network, destination, VERDICT_ASKED, 1);
    if (!is_recorded && open < OPEN_LIMIT) {
        network_report_question(asker, run, destination);
        network_save_counts(run->agent); /* with that record's commit */
    }
    run_changed(run);
    return wait_start(asking, run, NEXT_ANYWAY(self));
}

static Op *end_wait(void *self) {
    Asking *asking = self;
    network_count(asking->network, &asking->destination, VERDICT_ASKED, -1);
    if (asking->sequence.failure)
        return refuse(asking, VERDICT_DECLINED, MOVE(asking->sequence.failure));
    return json_is_true(asking->sequence.last) ? approve(asking) : NULL;
}

static void asking_clear(void *self) {
    Asking *asking = self;
    network_owners_clear(&asking->owners);
    network_owner_release(asking->maker);
}

Op *network_ask_start(void *network, const Origin *origin, const Destination *destination, Then then) {
    static Step *const steps[] = {follow_answer, find_grant, ask, end_wait, NULL};
    Asking *asking = sequence_new(sizeof *asking, asking_clear, then);
    asking->network = network;
    asking->origin = *origin;
    asking->destination = *destination;
    asking->maker = network_owner_keep(network_find_owner(network, origin));
    asking->owners = network_attribute(asking->maker);
    return sequence_run(asking, steps);
}

/* The run's side */

static bool is_waited_for(const Run *run, const HostRecord *host) {
    const HostWait *wait;
    if (run->agent->network)
        LIST_FOREACH(wait, &run->agent->network->waits, link)
            if (!op_stopped(&wait->op) && text_is(wait->trace_id.text, run->trace_id) &&
                is_about(host, wait->asking->owners.items[0], &wait->asking->destination))
                return true;
    return false;
}

/* VERDICT_ASKED while neither a person nor a new policy has settled it. */
static Verdict outcome_of(const Run *run, const Destination *destination, const Answer *answer) {
    switch (egress_policy_judge(&run->agent->spec->egress, destination)) {
    case EGRESS_DENIED:
        return VERDICT_DENIED;
    case EGRESS_UNLISTED:
        return VERDICT_UNLISTED;
    case EGRESS_ASK:
        if (!answer)
            return VERDICT_ASKED;
        if (!answer->by)
            return VERDICT_UNLISTED;
        return answer->approve ? VERDICT_APPROVED : VERDICT_DECLINED;
    default:
        return VERDICT_ALLOWED;
    }
}

/* Returns whether it has recorded one, which changes the state's list. */
static bool record_outcome(Run *run, const HostRecord *asked) {
    Destination destination = destination_of(asked);
    const OwnQuestion *own = question_find_host(run, destination.host);
    const Answer *answer = own ? own->answer : &(Answer){0};
    Verdict verdict = outcome_of(run, &destination, answer);
    if (verdict == VERDICT_ASKED)
        return false;
    AUTO(Error) refusal = NULL;
    if (verdict_refuses(verdict))
        refusal = verdict == VERDICT_DECLINED
                      ? declined(run, &destination, answer)
                      : verdict_refusal(&run->agent->spec->egress, &destination, verdict);
    HostRecord outcome = *asked;
    outcome.verdict = verdict_name(verdict);
    outcome.refusal = refusal;
    outcome.gave_up = !is_waited_for(run, asked);
    if (outcome.gave_up) {
        network_count(network_of(run->agent), &destination, VERDICT_ASKED, -1);
        network_count(network_of(run->agent), &destination, verdict, 1);
    }
    run_record(run, &(Record){.type = RECORD_HOST, .host = outcome});
    return true;
}

static bool record_next_outcome(Run *run) {
    EACH_RECORD(&run->state.hosts, record)
        if (host_is_asked(&record->host) && record_outcome(run, &record->host))
            return true;
    return false;
}

static bool has_asked_record(const Run *run, const char *host) {
    EACH_RECORD(&run->state.hosts, record)
        if (host_is_asked(&record->host) && text_is(record->host.host, host))
            return true;
    return false;
}

static void end_if_settled(HostWait *wait, const Run *run) {
    const Destination *destination = &wait->asking->destination;
    const OwnQuestion *own = question_find_host(run, destination->host);
    if (!own || egress_policy_judge(&run->agent->spec->egress, destination) != EGRESS_ASK) {
        op_finish(&wait->op, NULL, NULL);
    } else if (is_on_disk(run, own->answer)) {
        const Answer *answer = own->answer;
        op_finish(&wait->op, answer->by && !answer->approve ? declined(run, destination, answer) : NULL,
                  answer->approve ? json_true() : NULL);
    }
}

static void end_settled_waits(const Run *run) {
    HostWait *wait;
    LIST_FOREACH(wait, &run->agent->network->waits, link)
        if (text_is(wait->trace_id.text, run->trace_id))
            end_if_settled(wait, run);
}

void network_advance(Run *run) {
    const RunState *state = &run->state;
    if ((state->hosts.count || state_has_questions(state)) && !state->end) {
        while (!state->stop && record_next_outcome(run))
            continue;
        EACH_ENTRY(OwnQuestion, &state->own_questions, own) {
            const char *host = own->asked->question.host;
            if (host && !own->answer && (state->stop || !has_asked_record(run, host)))
                question_withdraw(run, own->asked->key);
        }
    }
    if (run->agent->network)
        end_settled_waits(run);
}
