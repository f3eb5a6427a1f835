/* A long text is stored once, by the run that made it. The runs above store a preview of it, and fetch the
 * rest when a reader wants it: each asks its own child, which may have to ask the next. */
#pragma once

#include "agentd/run/event.h"
#include "agentd/run/run.h"

/* Where the whole of a previewed text is. */
typedef struct {
    char *child_agent, *child_trace_id;
    char *event_id; /* in that child's stream */
    char *author;   /* the agent that stores it */
    size_t bytes;
    char *fault; /* why it could not be fetched */
} TextSource;

/* The text of an event. It owns its members; zeroed, it is no text. */
typedef struct {
    json_t *value;
    TextSource *source; /* NULL unless `value` is a preview */
    bool is_cut;        /* it was fetched only as far as a fetcher's `max_bytes` */
} EventText;

/* `record` is the one that gave the event. The caller clears the result. */
EventText event_text_of(const Event *event, const Record *record);
void event_text_clear(EventText *text);

/* The most texts in one request. */
enum { TEXTS_PER_FETCH = 128 };

/* One reader's requests. The owner sets the first three members, and zeroes the rest. */
typedef struct {
    const Agent *agent;
    size_t max_bytes;    /* of each text; 0 for all of it */
    uint64_t timeout_ms; /* 0 for the default */
    LIST_OF(EventText *) batch;
    size_t batch_bytes;
    json_t *unreachable; /* by agent: {fault, until_ms} */
} TextFetcher;

/* Adds the text to the next batch, if it is a preview. It must not move until that has been fetched. */
void text_fetcher_add(TextFetcher *fetcher, EventText *text);
bool text_fetcher_is_full(const TextFetcher *fetcher);
/* Fetches the batch, and empties it. Each text loses its `source`, or that gains a `fault`; the Op itself
 * fails only if it is cancelled. NULL if the batch is empty. */
Op *text_fetcher_start(TextFetcher *fetcher, Then then);
/* For a while, texts that need this agent get `fault` at once. */
void text_fetcher_skip(TextFetcher *fetcher, const char *agent, const char *fault);
void text_fetcher_clear(TextFetcher *fetcher);

/* The child's side. Gives the reply to POST /runs/{trace_id}/texts, whose `body` is borrowed until then. */
Op *child_texts_serve_start(Run *run, const json_t *body, Then then);
