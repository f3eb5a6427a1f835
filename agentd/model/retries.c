/* First each model has its turn, in order: a few tries, or none if its gate holds requests back. Then the
 * call waits at the gates of all whose fault may pass, and asks whichever lets it in first.
 *
 * - A model is given up on when it has failed this call, or every call, for `retry_ms`. A queue that moves
 *   fails nobody, however long it is.
 * - Each failure lengthens the call's own pause, whatever the provider asks for, so no loop is tight.
 * - A reply that breaks off is paid for, and a web page most often means a wrong address, so only a few of
 *   those are repeated.
 * - A wait is announced only once it has lasted, and changes only a few times, since each is a record. */
#include "agentd/model/retries.h"

#include "agentd/model/failure.h"
#include "lib/base/backoff.h"

enum {
    REPEATS_BEFORE_FALLBACK = 2,
    LONGEST_WAIT_BEFORE_FALLBACK_MS = 10000,
    PROMPT_REPEATS = 3, /* these may come as soon as the provider says */
    BROKEN_REPLY_REPEATS = 5,
    LOADING_DELAY_MS = 1000,
    ANNOUNCE_AFTER_MS = 1000,
    ANNOUNCE_AGAIN_MS = 3000,
    MOST_ANNOUNCEMENTS = 8,
};

static bool is_eligible(const Candidate *candidate) {
    const Retries *retries = candidate->retries;
    return !candidate->is_given_up && (retries->stage == retries->candidates.count ||
                                       candidate == &retries->candidates.items[retries->stage]);
}

static bool has_alternative(const Candidate *candidate) {
    const Retries *retries = candidate->retries;
    if (retries->stage < retries->candidates.count)
        EACH_OF(retries->candidates, other)
            if (other != candidate && !other->is_given_up)
                return true;
    return false;
}

static void end_turn(Retries *retries) {
    retries->stage = MIN(retries->stage + 1, retries->candidates.count);
}

static void set_fault(Candidate *candidate, const Error *err) {
    error_free(candidate->fault);
    candidate->fault = error_copy(err);
}

/* For a call that its gate holds back. What its own request was told says more, if that may pass too. */
static void take_gate_fault(Candidate *candidate) {
    if (!candidate->fault || !failure_may_pass(failure_of(candidate->fault)))
        set_fault(candidate, candidate->pass.gate->fault);
}

static uint64_t patience_ms(const Candidate *candidate, const Error *fault) {
    uint64_t ms = (uint64_t)candidate->retries->patience.retry_ms;
    return fault && failure_of(fault) == FAILURE_LOADING ? MAX(ms, candidate->loading_ms) : ms;
}

static void give_up_waiting(Candidate *candidate) {
    candidate->is_given_up = true;
    Error *fault = error_wrap(candidate->fault, "no reply after %s of retries",
                              duration_text(patience_ms(candidate, candidate->fault)).text);
    candidate->fault =
        fault->remedy ? fault : error_remedy(fault, "to wait longer, raise limits.model_retry_timeout");
}

/* Saying what is waited for */

/* The caller frees it; NULL if the provider holds nothing up. */
static char *provider_wait(const Candidate *candidate) {
    const Gate *gate = candidate->pass.gate;
    bool is_queued = candidate->pass.is_queued, is_closed = is_queued && gate->flow.is_closed;
    if (is_queued && !is_closed && gate_is_at_rate_limit(gate))
        return NULL;
    bool is_paced = is_queued && !is_closed && gate_is_restricted(gate);
    const Error *fault = is_closed ? gate->fault : candidate->fault;
    if (!is_paced && !(fault && failure_may_pass(failure_of(fault))))
        return NULL;
    AUTO(char) summary = is_paced ? xstrdup(THROTTLED_SUMMARY) : failure_summary(fault);
    return xformat("%s, which %s", candidate->model->label, summary);
}

static void tell(const Retries *retries, const ModelWait *wait) {
    retries->patience.on_wait(wait, retries->patience.user);
}

static void announce(void *self) {
    Retries *retries = self;
    AUTO_BUF message = {0};
    bool at_rate_limit = false;
    EACH_OF(retries->candidates, candidate) {
        AUTO(char) wait = is_eligible(candidate) ? provider_wait(candidate) : NULL;
        if (wait)
            buf_printf(&message, "%s%s", message.length ? ", or " : "", wait);
        at_rate_limit |= candidate->pass.is_queued && gate_is_at_rate_limit(candidate->pass.gate);
    }
    ModelWait wait = {.message = message.data};
    if (!message.length && at_rate_limit)
        wait = (ModelWait){.is_rate_limit = true, .message = "the agent's rate_limit"};
    if (wait.message && !text_is(wait.message, retries->announced)) {
        tell(retries, &wait);
        if (retries->announced)
            tell(retries, NULL);
        free(retries->announced);
        retries->announced = xstrdup(wait.message);
        retries->announcements++;
    }
    if (retries->announcements < MOST_ANNOUNCEMENTS)
        timer_set(&retries->announce, ANNOUNCE_AGAIN_MS, announce, retries);
}

static void end_wait(Retries *retries) {
    timer_clear(&retries->announce);
    retries->waiting_since_ms = 0;
    retries->announcements = 0;
    if (retries->announced)
        tell(retries, NULL);
    free(MOVE(retries->announced));
}

/* Waiting */

static void leave_queues(Retries *retries) {
    timer_clear(&retries->wake);
    EACH_OF(retries->candidates, candidate)
        gate_dequeue(&candidate->pass);
}

/* When the candidate is to be given up on if its gate goes on failing every call; never, if it does not. */
static uint64_t expiry_ms(const Candidate *candidate) {
    const Gate *gate = candidate->pass.gate;
    if (!gate->failing_since_ms || !gate_is_restricted(gate))
        return UINT64_MAX;
    return MAX(gate->failing_since_ms, candidate->retries->waiting_since_ms) +
           patience_ms(candidate, gate->fault);
}

/* Queues the candidates whose pause is over, and gives up on those whose time is. */
static void review(void *self) {
    Retries *retries = self;
    uint64_t now = clock_monotonic_ms(), wake_ms = now + (uint64_t)retries->patience.retry_ms;
    bool has_any = false;
    EACH_OF(retries->candidates, candidate) {
        if (!is_eligible(candidate))
            continue;
        uint64_t next_ms = candidate->due_ms > now ? candidate->due_ms : expiry_ms(candidate);
        if (next_ms <= now) {
            gate_dequeue(&candidate->pass);
            take_gate_fault(candidate);
            give_up_waiting(candidate);
            retries->current = candidate;
            end_turn(retries);
            review(retries);
            return;
        }
        if (candidate->due_ms <= now && !candidate->pass.is_queued) {
            candidate->pass.has_alternative = has_alternative(candidate);
            gate_enqueue(&candidate->pass);
        }
        wake_ms = MIN(wake_ms, next_ms);
        has_any = true;
    }
    if (has_any)
        timer_set(&retries->wake, wake_ms - now, review, retries);
    else
        op_finish(retries->waiter, retries_error(retries), NULL);
}

static void left_queue(GatePass *pass, bool may_send) {
    Candidate *candidate = (Candidate *)pass;
    Retries *retries = candidate->retries;
    if (!may_send) {
        take_gate_fault(candidate);
        end_turn(retries);
        timer_set(&retries->wake, 0, review, retries);
        return;
    }
    leave_queues(retries);
    retries->current = candidate;
    if (!pass->failures) /* a retry is part of the wait, as it may well fail too */
        end_wait(retries);
    op_finish(retries->waiter, NULL, NULL);
}

typedef struct {
    Op op;
    Retries *retries;
} Waiter;

static void waiter_clear(void *self) {
    leave_queues(((Waiter *)self)->retries);
}

Op *retries_wait_start(Retries *retries, Then then) {
    static const OpType type = {.size = sizeof(Waiter), .clear = waiter_clear};
    Waiter *waiter = op_new(&type, then);
    waiter->retries = retries;
    retries->waiter = &waiter->op;
    if (!retries->waiting_since_ms && retries->patience.on_wait)
        timer_set(&retries->announce, ANNOUNCE_AFTER_MS, announce, retries);
    retries->waiting_since_ms = retries->waiting_since_ms ?: clock_monotonic_ms();
    review(retries);
    return &waiter->op;
}

bool retries_try_now(Retries *retries) {
    EACH_OF(retries->candidates, candidate)
        if (is_eligible(candidate) && candidate->due_ms <= clock_monotonic_ms() &&
            gate_try_send(&candidate->pass)) {
            retries->current = candidate;
            return true;
        }
    return false;
}

/* Outcomes */

void retries_note_answer(Retries *retries) {
    retries->current->pass.gate->was_reached = true;
    gate_note_answer(&retries->current->pass);
    end_wait(retries);
}

/* Most likely it has not been started, or the address is wrong, and someone is watching. */
static bool was_never_there(const Candidate *candidate, const Error *err) {
    bool is_local = candidate->model->local || candidate->pass.gate->flow.is_near;
    bool is_absent = is_local ? text_is(err->code, "unreachable") : failure_is_unknown_host(err);
    return is_absent && !gate_server_was_reached(candidate->pass.gate) && !candidate->is_known;
}

/* Sets when to ask again after a fault that may pass, or gives up. */
static void plan_repeat(Candidate *candidate, const FailedRequest *request, uint64_t now) {
    static const Backoff backoff = {.first_ms = 500, .longest_ms = 20000, .jitter_percent = 25};
    bool is_loading = failure_of(candidate->fault) == FAILURE_LOADING;
    int64_t most_repeats = candidate->retries->most_repeats;
    candidate->failing_since_ms = candidate->failing_since_ms ?: now;
    uint64_t end_ms = candidate->failing_since_ms + patience_ms(candidate, candidate->fault);
    uint64_t asked_ms = (uint64_t)MAX(request->asked_ms, 0);
    candidate->broken_replies += request->had_body;
    bool is_out_of_tries = most_repeats >= 0 ? candidate->repeats >= most_repeats
                                             : candidate->broken_replies > BROKEN_REPLY_REPEATS;
    if (now >= end_ms) {
        give_up_waiting(candidate);
    } else if (now + asked_ms > end_ms || (is_out_of_tries && !is_loading)) {
        candidate->is_given_up = true;
    } else if (is_loading) {
        candidate->due_ms = now + LOADING_DELAY_MS;
    } else {
        bool is_as_asked = request->asked_ms >= 0 && candidate->repeats < PROMPT_REPEATS;
        uint64_t own_ms = is_as_asked ? 0 : backoff_ms(&backoff, (unsigned)candidate->repeats);
        candidate->due_ms = MIN(now + MAX(own_ms, asked_ms), end_ms);
        candidate->repeats++;
    }
}

/* Whether the call stays with this model, while a later one has not had its turn. */
static bool keeps_turn(const Candidate *candidate, const FailedRequest *request) {
    const Retries *retries = candidate->retries;
    Failure failure = failure_of(candidate->fault);
    if (candidate->is_given_up || failure == FAILURE_RATE || retries->stage + 1 >= retries->candidates.count)
        return false;
    if (request->asked_ms > LONGEST_WAIT_BEFORE_FALLBACK_MS)
        return false;
    return failure == FAILURE_LOADING || retries->most_repeats >= 0 ||
           candidate->repeats <= REPEATS_BEFORE_FALLBACK;
}

int64_t retries_note_failure(Retries *retries, const Error *err, const FailedRequest *request) {
    Candidate *candidate = retries->current;
    uint64_t now = clock_monotonic_ms();
    bool was_reached = request->had_response && !text_is(err->code, "unreachable");
    candidate->pass.gate->was_reached |= was_reached;
    set_fault(candidate, err);
    bool may_pass = failure_may_pass(failure_of(err)) && !was_never_there(candidate, err);
    if (may_pass)
        plan_repeat(candidate, request, now);
    else
        candidate->is_given_up = !request->is_resent;
    /* A wait that nobody will sit out must not close the gate: each call is to learn of it at once. */
    if (may_pass && request->asked_ms <= retries->patience.retry_ms)
        gate_note_fault(&candidate->pass, err, request->asked_ms);
    else if (was_reached)
        gate_note_answer(&candidate->pass);
    else
        gate_note_unsent(&candidate->pass);
    if (!request->is_resent && !keeps_turn(candidate, request))
        end_turn(retries);
    int64_t delay_ms = -1;
    EACH_OF(retries->candidates, next)
        if (is_eligible(next)) {
            int64_t ms = next->due_ms > now ? (int64_t)(next->due_ms - now) : 0;
            delay_ms = delay_ms < 0 ? ms : MIN(delay_ms, ms);
        }
    return delay_ms;
}

Error *retries_error(const Retries *retries) {
    const Candidate *last = retries->current;
    AUTO_BUF others = {0};
    EACH_OF(retries->candidates, candidate)
        if (candidate != last && candidate->fault)
            buf_printf(&others, "%s: %s; ", candidate->model->label, candidate->fault->message);
    return error_wrap(error_copy(last->fault), "%s%s", buf_text(&others), last->model->label);
}

void retries_open(Retries *retries, Gates *gates, const Patience *patience, int64_t most_repeats,
                  size_t capacity) {
    retries->gates = gates;
    retries->patience = *patience;
    retries->patience.retry_ms = patience->retry_ms ?: DEFAULT_MODEL_RETRY_MS;
    retries->most_repeats = most_repeats;
    retries->candidates.items = xalloc(capacity * sizeof(Candidate));
}

void retries_add(Retries *retries, const Model *model, bool is_counted, uint64_t loading_ms) {
    Candidate *candidate = &retries->candidates.items[retries->candidates.count++];
    *candidate = (Candidate){
        .pass.on_leave = left_queue, .retries = retries, .model = model, .loading_ms = loading_ms};
    candidate->is_known = text_is(retries->patience.known_model, model->label);
    gate_pass_open(&candidate->pass, retries->gates, model, is_counted);
}

void retries_close(Retries *retries) {
    end_wait(retries);
    EACH_OF(retries->candidates, candidate) {
        gate_pass_close(&candidate->pass);
        error_free(candidate->fault);
    }
    free(retries->candidates.items);
}
