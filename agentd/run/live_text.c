#include "agentd/run/live_text.h"

#include "lib/base/redact.h"

LiveText *live_text_open(Run *run, const void *source, const char *id, const char *agent,
                         const char *trace_id) {
    LiveText *live = xalloc(sizeof *live);
    *live = (LiveText){.source = source,
                       .id = xstrdup(id),
                       .agent = xstrdup(agent),
                       .trace_id = xstrdup(trace_id),
                       .records_before = run->state.record_count};
    TAILQ_INSERT_TAIL(&run->live_texts, live, link);
    return live;
}

LiveText *live_text_find(const Run *run, const char *id) {
    LiveText *live;
    TAILQ_FOREACH(live, &run->live_texts, link)
        if (text_is(live->id, id))
            break;
    return live;
}

/* Where the harmless start of a secret was shown, the text on record differs, so listeners drop this one and
 * get that. */
static void release_held(LiveText *live, bool more) {
    AUTO_BUF clean = {0};
    const char *held = buf_text(&live->held);
    size_t used = redact_add(&clean, held, live->held.length, more), repeated = 0;
    size_t early = text_cut(held + used, live->held.length - used, REDACT_HARMLESS_BYTES);
    buf_add(&clean, held + used, early);
    while (repeated < MIN(live->shown, clean.length) && clean.data[repeated] == held[repeated])
        repeated++;
    buf_add(&live->text, buf_text(&clean) + repeated, clean.length - repeated);
    buf_consume(&live->held, used);
    live->shown = early;
}

void live_text_add(Run *run, LiveText *live, const char *text, size_t length) {
    buf_add(&live->held, text, length);
    release_held(live, true);
    run_notify(run);
}

void live_text_finish(LiveText *live) {
    release_held(live, false);
}

void live_text_close(Run *run, LiveText *live) {
    TAILQ_REMOVE(&run->live_texts, live, link);
    buf_clear(&live->text);
    buf_clear(&live->held);
    free(live->id);
    free(live->agent);
    free(live->trace_id);
    free(live);
    run_notify(run);
}

void live_texts_drop(Run *run, const void *source) {
    for (LiveText *live = TAILQ_FIRST(&run->live_texts), *next; live; live = next) {
        next = TAILQ_NEXT(live, link);
        if (live->source == source)
            live_text_close(run, live);
    }
}

void live_texts_clear(Run *run) {
    while (!TAILQ_EMPTY(&run->live_texts))
        live_text_close(run, TAILQ_FIRST(&run->live_texts));
}
