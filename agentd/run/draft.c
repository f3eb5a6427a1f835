#include "agentd/run/draft.h"

#include "lib/base/redact.h"

Draft *draft_open(Run *run, const void *source, const char *id, const char *agent, const char *trace_id) {
    Draft *draft = xalloc(sizeof *draft);
    *draft = (Draft){.source = source,
                     .id = xstrdup(id),
                     .agent = xstrdup(agent),
                     .trace_id = xstrdup(trace_id),
                     .place = json_array_size(run->state.records)};
    TAILQ_INSERT_TAIL(&run->drafts, draft, link);
    return draft;
}

Draft *draft_find(const Run *run, const char *id) {
    Draft *draft;
    TAILQ_FOREACH(draft, &run->drafts, link)
        if (text_is(draft->id, id))
            break;
    return draft;
}

void draft_add(Run *run, Draft *draft, const char *text, size_t length) {
    buf_add(&draft->held, text, length);
    buf_consume(&draft->held, redact_add(&draft->text, buf_text(&draft->held), draft->held.length, true));
    run_notify(run);
}

void draft_close(Run *run, Draft *draft) {
    TAILQ_REMOVE(&run->drafts, draft, link);
    buf_clear(&draft->text);
    buf_clear(&draft->held);
    free(draft->id);
    free(draft->agent);
    free(draft->trace_id);
    free(draft);
    run_notify(run);
}

void drafts_drop(Run *run, const void *source) {
    for (Draft *draft = TAILQ_FIRST(&run->drafts), *next; draft; draft = next) {
        next = TAILQ_NEXT(draft, link);
        if (draft->source == source)
            draft_close(run, draft);
    }
}

void drafts_clear(Run *run) {
    while (!TAILQ_EMPTY(&run->drafts))
        draft_close(run, TAILQ_FIRST(&run->drafts));
}
