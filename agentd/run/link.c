#include "agentd/run/link.h"

#include "agentd/run/waiting.h"
#include "lib/base/backoff.h"
#include "lib/base/log.h"
#include "lib/spec/journal.h"

enum { STOP_WAIT_MS = 600, FIRST_RETRY_MS = 20, LONGEST_RECONNECT_MS = 500 };

const Peer *link_find_peer(const Link *link) {
    const char *name = link->child->agent;
    return MAP_FIND(link->run->agent->spec->peers, name) ?: MAP_FIND(link->run->config->given->peers, name);
}

bool link_fault_may_pass(const Error *err) {
    if (error_is(err, ERR_STORAGE))
        return !text_is(err->code, JOURNAL_DAMAGED);
    return error_is(err, ERR_UNAVAILABLE) || error_is(err, ERR_TIMEOUT) || error_is(err, ERR_BUSY) ||
           error_is(err, ERR_CANCELLED);
}

static void paused(Error *err, json_t *nothing, void *user) {
    Link *link = user;
    error_free(err);
    link->pause = NULL;
    run_changed(link->run);
}

void link_pause(Link *link, uint64_t longest_ms) {
    uint64_t ms =
        backoff_ms(&(Backoff){.first_ms = FIRST_RETRY_MS, .longest_ms = longest_ms}, link->retries++);
    link->pause = link->pause ?: op_sleep(ms, THEN(link, paused));
}

Error *link_note_outage(Link *link, Error *err) {
    uint64_t limit = (uint64_t)link->run->pinned->limits.reconnect_timeout_ms;
    if (!link_fault_may_pass(err))
        return err;
    if (!link->down_since_ms) {
        link->down_since_ms = clock_monotonic_ms();
        log_warn(link->run->trace_id, "lost the handoff to %s, and will re-attach: %s", link->child->agent,
                 err->message);
    }
    if (text_is(err->code, JOURNAL_CONVERTING)) /* that ends by itself, but may take minutes */
        link->down_since_ms = clock_monotonic_ms();
    else if (clock_monotonic_ms() - link->down_since_ms >= limit)
        return error_code(error_wrap(err, "it stayed out of reach for the reconnect_timeout of %s",
                                     duration_text(limit).text),
                          "unreachable");
    error_free(err);
    link_pause(link, LONGEST_RECONNECT_MS);
    return NULL;
}

void link_note_contact(Link *link) {
    if (link->down_since_ms)
        log_info(link->run->trace_id, "re-attached to the handoff to %s", link->child->agent);
    link->down_since_ms = 0;
    run_changed(link->run);
}

void link_set_waiting_for_memory(Link *link, bool waits) {
    if (!waits && !link->waits_for_memory)
        return;
    link->waits_for_memory = waits;
    const Child *first;
    TAILQ_FOREACH(first, &link->run->state.children, link)
        if (first->driver && first->driver->waits_for_memory)
            break;
    AUTO(char) message =
        first ? xformat("memory: %s is out of memory, and cannot take a handoff yet", first->agent) : NULL;
    waiting_set(link->run, WAIT_MEMORY, message);
}

void link_await_stop(Link *link, Callback *give_up) {
    if (!link->stop_wait.source)
        timer_set(&link->stop_wait, STOP_WAIT_MS, give_up, link);
}

void link_release(Link *link) {
    if (link->child->needs_cancel)
        run_record(link->run,
                   &(Record){.type = RECORD_CHILD_RELEASED, .child_end.trace_id = link->child->trace_id});
}

void link_clear(Link *link) {
    link->child->driver = NULL;
    timer_clear(&link->stop_wait);
}

static Link *link_new(Run *run, Child *child) {
    const LinkKind *kind = child->start->remote ? &remote_link : &peer_link;
    Link *link = op_new(&kind->type, (Then){.parent = &run->op});
    link->kind = kind;
    link->run = run;
    link->child = child;
    kind->open(link);
    return link;
}

void children_advance(Run *run) {
    Child *child;
    TAILQ_FOREACH(child, &run->state.children, link) {
        if (!child->driver && (!child->has_ended || child->needs_cancel))
            child->driver = link_new(run, child);
        if (child->driver && !op_stopped(&child->driver->op))
            child->driver->kind->advance(child->driver);
    }
}

bool children_any_down(const Run *run) {
    const Child *child;
    TAILQ_FOREACH(child, &run->state.children, link)
        if (!child->has_ended && child->driver && child->driver->down_since_ms)
            return true;
    return false;
}

bool children_are_quiet(const Run *run) {
    const Child *child;
    TAILQ_FOREACH(child, &run->state.children, link)
        if (child->driver && !op_stopped(&child->driver->op))
            return false;
    return true;
}
