/* - A request leaves its queue only when both its gate and the rate limit allow it, so no backlog builds up
 *   behind one of them to rush the other.
 * - Calls go in the order in which they came, but a call's first retries go ahead, as it has waited already.
 * - Requests that fail by their own fault must not hold up others. So a probe is the newest of the calls that
 *   have failed least, and a call that keeps failing while others are answered no longer counts as a sign.
 * - A gate with no calls is open, so an old outage never holds up new work. */
#include "agentd/model/gate.h"

#include <math.h>

#include "agentd/model/failure.h"
#include "lib/base/log.h"
#include "lib/net/url.h"

enum {
    TIMER_SLACK_MS = 20,    /* that the rate limit makes up for */
    SLOW_INTERVAL_MS = 500, /* a restart can gain a request only against a longer one */
    MANY_FAILURES = 3,      /* after which the fault may well be the call's own */
};

static uint64_t rate_limit_ready_ms(const Gate *gate) {
    const Gates *gates = gate->gates;
    bool applies = gate->is_counted && gates->interval_ms && gates->sent_ms;
    return applies ? (uint64_t)ceil(MAX(gates->sent_ms + gates->interval_ms, 0)) : 0;
}

static uint64_t ready_ms(const Gate *gate) {
    uint64_t flow_ms = flow_ready_ms(&gate->flow), limit_ms = rate_limit_ready_ms(gate);
    return MAX(flow_ms, limit_ms);
}

static void count_as_sent(GatePass *pass, uint64_t now) {
    Gates *gates = pass->gate->gates;
    pass->request = flow_send(&pass->gate->flow, now);
    if (!pass->gate->is_counted || !gates->interval_ms)
        return;
    double due_ms = gates->sent_ms ? gates->sent_ms + gates->interval_ms : 0;
    gates->sent_ms = MAX(due_ms, (double)now - TIMER_SLACK_MS);
    if (gates->on_counted && gates->interval_ms > SLOW_INTERVAL_MS)
        gates->on_counted(gates->user);
}

static GatePass *next_in_queue(const Gate *gate) {
    GatePass *next = TAILQ_FIRST(&gate->queue);
    if (gate->flow.is_closed)
        for (GatePass *pass = next; pass; pass = TAILQ_NEXT(pass, link))
            if (pass->failures == next->failures ? pass->order > next->order
                                                 : pass->failures < next->failures)
                next = pass;
    return next;
}

/* The oldest that may go now. Without one, `*later_ms` is when to look again, or UINT64_MAX. */
static GatePass *next_to_send(const Gates *gates, uint64_t now, uint64_t *later_ms) {
    GatePass *oldest = NULL;
    *later_ms = UINT64_MAX;
    EACH_OF(gates->list, gate) {
        if (TAILQ_EMPTY(&(*gate)->queue))
            continue;
        uint64_t ms = ready_ms(*gate);
        *later_ms = MIN(*later_ms, ms);
        GatePass *pass = ms <= now ? next_in_queue(*gate) : NULL;
        if (pass && (!oldest || pass->order < oldest->order))
            oldest = pass;
    }
    return oldest;
}

static void turn_away(Gate *gate) {
    for (GatePass *pass = TAILQ_FIRST(&gate->queue), *next; pass && gate->with_alternative; pass = next) {
        next = TAILQ_NEXT(pass, link);
        if (pass->has_alternative) {
            gate_dequeue(pass);
            pass->on_leave(pass, false);
        }
    }
}

static void admit(void *self) {
    Gates *gates = self;
    uint64_t now = clock_monotonic_ms(), later_ms;
    for (GatePass *pass; (pass = next_to_send(gates, now, &later_ms));) {
        gate_dequeue(pass);
        count_as_sent(pass, now);
        pass->on_leave(pass, true);
    }
    if (later_ms != UINT64_MAX)
        timer_set(&gates->admit_timer, later_ms - now, admit, gates);
    EACH_OF(gates->list, gate)
        if (gate_is_restricted(*gate) && ((*gate)->flow.is_closed || !gate_is_at_rate_limit(*gate)))
            turn_away(*gate);
}

static void admit_soon(Gates *gates) {
    if (gates->queued)
        soon_set(&gates->admit_soon, admit, gates);
}

void gates_clear(Gates *gates) {
    EACH_OF(gates->list, gate) {
        free((*gate)->base_url);
        free((*gate)->model);
        free((*gate)->key_name);
        error_free((*gate)->fault);
        free(*gate);
    }
    free(gates->list.items);
}

void gates_set_rate_limit(Gates *gates, RateLimit limit) {
    gates->interval_ms = limit.calls ? (double)limit.per_ms / (double)limit.calls : 0;
    admit_soon(gates);
}

void gates_count_earlier(Gates *gates, uint64_t ago_ms) {
    gates->sent_ms = (double)clock_monotonic_ms() - (double)ago_ms;
}

static bool is_same_text(const char *a, const char *b) {
    return a == b || text_is(a, b);
}

static Gate *gate_for(Gates *gates, const Model *model, bool is_counted) {
    EACH_OF(gates->list, gate)
        if (is_same_text((*gate)->model, model->model) && is_same_text((*gate)->base_url, model->base_url) &&
            is_same_text((*gate)->key_name, model->key_name) && (*gate)->is_counted == is_counted)
            return *gate;
    Gate *gate = xalloc(sizeof *gate);
    *gate = (Gate){gates,
                   xstrdup(model->base_url),
                   xstrdup(model->model),
                   xstrdup(model->key_name),
                   is_counted,
                   .queue = TAILQ_HEAD_INITIALIZER(gate->queue)};
    gate->flow.is_near = model->base_url && url_loopback_port(model->base_url);
    return *LIST_ADD(gates->list) = gate;
}

void gate_pass_open(GatePass *pass, Gates *gates, const Model *model, bool is_counted) {
    pass->gate = gate_for(gates, model, is_counted);
    pass->order = ++gates->passes_made;
    pass->gate->calls++;
}

static void set_failing(GatePass *pass, bool is_failing) {
    pass->gate->failing_calls += (unsigned)is_failing - pass->is_failing;
    pass->is_failing = is_failing;
}

void gate_note_unsent(GatePass *pass) {
    if (pass->request)
        flow_abandoned(&pass->gate->flow);
    pass->request = 0;
    set_failing(pass, false);
    admit_soon(pass->gate->gates);
}

void gate_pass_close(GatePass *pass) {
    Gate *gate = pass->gate;
    gate_dequeue(pass);
    gate_note_unsent(pass);
    if (!--gate->calls) {
        flow_reopen(&gate->flow);
        gate->failing_since_ms = 0;
    }
}

bool gate_try_send(GatePass *pass) {
    Gate *gate = pass->gate;
    if (!pass->failures)
        flow_note_newcomer(&gate->flow);
    bool shares_limit = gate->is_counted && gate->gates->interval_ms;
    uint64_t now = clock_monotonic_ms();
    if ((shares_limit ? gate->gates->queued : !TAILQ_EMPTY(&gate->queue)) || ready_ms(gate) > now)
        return false;
    count_as_sent(pass, now);
    return true;
}

void gate_enqueue(GatePass *pass) {
    Gate *gate = pass->gate;
    if (pass->failures && pass->failures < MANY_FAILURES)
        TAILQ_INSERT_HEAD(&gate->queue, pass, link);
    else
        TAILQ_INSERT_TAIL(&gate->queue, pass, link);
    pass->is_queued = true;
    gate->with_alternative += pass->has_alternative;
    gate->gates->queued++;
    admit_soon(gate->gates);
}

void gate_dequeue(GatePass *pass) {
    if (!pass->is_queued)
        return;
    Gates *gates = pass->gate->gates;
    TAILQ_REMOVE(&pass->gate->queue, pass, link);
    pass->is_queued = false;
    pass->gate->with_alternative -= pass->has_alternative;
    if (!--gates->queued) {
        soon_clear(&gates->admit_soon);
        timer_clear(&gates->admit_timer);
    }
}

void gate_note_answer(GatePass *pass) {
    Gate *gate = pass->gate;
    if (!pass->request)
        return;
    bool was_closed = gate->flow.is_closed;
    flow_answered(&gate->flow, pass->request);
    gate->last_answered = MAX(gate->last_answered, pass->request);
    pass->request = 0;
    set_failing(pass, false);
    if (!gate->flow.is_closed)
        gate->failing_since_ms = 0;
    if (was_closed && !gate->flow.is_closed)
        log_info(NULL, "%s answers again", gate->model);
    admit_soon(gate->gates);
}

void gate_note_fault(GatePass *pass, const Error *err, int64_t asked_ms) {
    Gate *gate = pass->gate;
    pass->failures++;
    if (!pass->request) /* a reply that broke off had been let in */
        return;
    pass->first_failed = pass->first_failed ?: pass->request;
    if (pass->failures >= MANY_FAILURES && gate->last_answered > pass->first_failed) {
        gate_note_unsent(pass);
        return;
    }
    uint64_t now = clock_monotonic_ms();
    bool was_closed = gate->flow.is_closed, is_repeat = pass->is_failing;
    set_failing(pass, true);
    FlowFault fault = {failure_of(err) == FAILURE_RATE, asked_ms, gate->failing_calls, is_repeat};
    flow_failed(&gate->flow, pass->request, &fault, now);
    pass->request = 0;
    error_free(gate->fault);
    gate->fault = failure_for_others(err);
    gate->failing_since_ms = gate->failing_since_ms ?: now;
    if (!was_closed && gate->flow.is_closed)
        log_warn(NULL, "requests to %s wait until it answers again: %s", gate->model, err->message);
    admit_soon(gate->gates);
}

bool gate_is_restricted(const Gate *gate) {
    return gate->flow.is_closed || gate->flow.rate;
}

bool gate_is_at_rate_limit(const Gate *gate) {
    return rate_limit_ready_ms(gate) > flow_ready_ms(&gate->flow);
}

bool gate_server_was_reached(const Gate *gate) {
    EACH_OF(gate->gates->list, other)
        if ((*other)->was_reached && is_same_text((*other)->base_url, gate->base_url))
            return true;
    return false;
}
