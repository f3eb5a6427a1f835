/* A text is named by the id of its event in the child's stream, which the parent's record holds as its
 * cursor. One text that cannot be had fails no other. Each level gives the next a shorter time limit than its
 * own, so an agent that hangs is named by the one above it, and the other agents' texts still arrive.
 *
 * Each level removes its own secrets from a text, as it did from the live one. A text that was cut says so,
 * as it may end within a secret. */
#include "agentd/run/child_texts.h"

#include "agentd/run/events.h"
#include "agentd/run/record_pages.h"
#include "lib/base/redact.h"
#include "lib/base/sequence.h"
#include "lib/spec/peer.h"

enum {
    BATCH_BYTES = 128 * KIB,
    TIMEOUT_MS = 10000,
    SLOW_FAILURE_MS = 1000, /* a quicker one costs too little to be remembered */
    SKIP_MS = 30000,
    JSON_ESCAPE_BYTES = 6,
};

EventText event_text_of(const Event *event, const Record *record) {
    EventText text = {.value = json_share(event_long_text(event))};
    if (!event->preview.bytes || record->type != RECORD_CHILD_EVENT)
        return text;
    text.source = xalloc(sizeof *text.source);
    *text.source = (TextSource){.child_agent = xstrdup(event->preview.from),
                                .child_trace_id = xstrdup(record->child_event.trace_id ?: ""),
                                .event_id = xstrdup(record->child_event.cursor ?: ""),
                                .author = xstrdup(event->agent),
                                .bytes = event->preview.bytes};
    return text;
}

static void source_free(TextSource *source) {
    if (!source)
        return;
    free(source->child_agent);
    free(source->child_trace_id);
    free(source->event_id);
    free(source->author);
    free(source->fault);
    free(source);
}

void event_text_clear(EventText *text) {
    json_decref(MOVE(text->value));
    source_free(MOVE(text->source));
    text->is_cut = false;
}

/* The parent's side */

void text_fetcher_skip(TextFetcher *fetcher, const char *agent, const char *fault) {
    fetcher->unreachable = fetcher->unreachable ?: json_object();
    jset(fetcher->unreachable, agent,
         json_pack("{s:o, s:I}", "fault", json_text(fault), "until_ms",
                   (json_int_t)clock_monotonic_ms() + SKIP_MS));
}

static const char *known_fault(const TextFetcher *fetcher, const char *agent) {
    const json_t *known = jget(fetcher->unreachable, agent);
    return known && clock_monotonic_ms() < (uint64_t)jint(known, "until_ms") ? jstr(known, "fault") : NULL;
}

void text_fetcher_add(TextFetcher *fetcher, EventText *text) {
    TextSource *source = text->source;
    if (!source || source->fault)
        return;
    source->fault =
        xstrdup(known_fault(fetcher, source->child_agent) ?: known_fault(fetcher, source->author));
    if (source->fault)
        return;
    *LIST_ADD(fetcher->batch) = text;
    fetcher->batch_bytes += MIN(source->bytes, fetcher->max_bytes ?: SIZE_MAX);
}

bool text_fetcher_is_full(const TextFetcher *fetcher) {
    /* Half, since a caller may add a few more that belong together. */
    return fetcher->batch_bytes >= BATCH_BYTES || fetcher->batch.count >= TEXTS_PER_FETCH / 2;
}

static void empty_batch(TextFetcher *fetcher) {
    free(MOVE(fetcher->batch.items));
    fetcher->batch.count = fetcher->batch_bytes = 0;
}

void text_fetcher_clear(TextFetcher *fetcher) {
    empty_batch(fetcher);
    json_decref(MOVE(fetcher->unreachable));
}

/* The request to one child. */
typedef struct {
    Op op;
    TextFetcher *fetcher;
    LIST_OF(EventText *) texts;
    uint64_t started_ms;
} Fetch;

static void fetch_clear(void *self) {
    free(((Fetch *)self)->texts.items);
}

/* A child whose journal went back, as to a backup, has other events under the same ids. The two are compared
 * only up to a secret, which may have been removed from just one of them. */
static bool starts_with_preview(const json_t *whole, const json_t *preview, bool is_cut) {
    const char *text = json_string_value(whole), *start = json_string_value(preview);
    size_t length = json_string_length(preview), same = 0;
    while (same < MIN(length, json_string_length(whole)) && text[same] == start[same])
        same++;
    if (is_cut && same == json_string_length(whole))
        return true;
    return same == length || text_after(text + same, REDACTED) ||
           strncmp(start + same, REDACTED, MIN(length - same, strlen(REDACTED))) == 0;
}

static void take_text(Fetch *fetch, EventText *text, const json_t *given, const Error *err) {
    TextSource *source = text->source;
    bool is_cut = jstr(given, "start");
    if (is_cut || json_is_string(given)) {
        AUTO(json_t) clean = is_cut ? redact_start(jget(given, "start")) : redact_json(given);
        if (starts_with_preview(clean, text->value, is_cut)) {
            event_text_clear(text);
            *text = (EventText){.value = MOVE(clean), .is_cut = is_cut};
        } else {
            source->fault = xformat("agent %s now has other texts in their place", source->child_agent);
        }
        return;
    }
    source->fault = err ? xformat("agent %s did not give them: %s", source->child_agent, err->message)
                        : xstrdup(jstr_or(given, "error", "the reply lacks them"));
    if (clock_monotonic_ms() - fetch->started_ms >= SLOW_FAILURE_MS)
        text_fetcher_skip(fetch->fetcher, err ? source->child_agent : source->author, source->fault);
}

static void texts_arrived(Error *err, json_t *reply, void *user) {
    Fetch *fetch = user;
    for (size_t i = 0; i < fetch->texts.count && !op_stopped(&fetch->op); i++)
        take_text(fetch, fetch->texts.items[i], json_array_get(jget(reply, "texts"), i), err);
    error_free(err);
    json_decref(reply);
    op_finish(&fetch->op, NULL, json_null());
}

static void send_request(Fetch *fetch) {
    const TextFetcher *fetcher = fetch->fetcher;
    const TextSource *first = fetch->texts.items[0]->source;
    const Peer *peer = MAP_FIND(fetcher->agent->spec->peers, first->child_agent);
    if (!peer || peer->a2a) {
        op_return(error_new(ERR_NOT_FOUND, "%s no longer hands work to it", fetcher->agent->name), NULL,
                  THEN(fetch, texts_arrived));
        return;
    }
    uint64_t timeout_ms = fetcher->timeout_ms ?: TIMEOUT_MS;
    json_t *ids = json_array();
    EACH_OF(fetch->texts, text)
        json_array_append_new(ids, json_text((*text)->source->event_id));
    AUTO(json_t) body =
        json_pack("{s:o, s:I, s:I}", "events", ids, "max_bytes", (json_int_t)fetcher->max_bytes, "timeout_ms",
                  (json_int_t)(timeout_ms - timeout_ms / 4));
    AUTO(char) path = xformat("/runs/%s/texts", first->child_trace_id);
    HttpRequest request = {.url = path,
                           .json = body,
                           .idle_ms = timeout_ms,
                           .max_bytes = MIB + JSON_ESCAPE_BYTES * fetcher->batch_bytes};
    AUTO(char) url = peer_prepare_request(peer, &request);
    http_json_start(&request, THEN(fetch, texts_arrived));
}

Op *text_fetcher_start(TextFetcher *fetcher, Then then) {
    static const OpType type = {.size = sizeof(Fetch), .clear = fetch_clear};
    if (!fetcher->batch.count)
        return NULL;
    Op *all = op_all(false, then);
    Map by_child = {0};
    EACH_OF(fetcher->batch, text) {
        const char *child = (*text)->source->child_trace_id;
        Fetch *fetch = map_get(&by_child, child);
        if (!fetch) {
            map_put(&by_child, child, fetch = op_new(&type, op_all_slot(all)));
            fetch->fetcher = fetcher;
            fetch->started_ms = clock_monotonic_ms();
        }
        *LIST_ADD(fetch->texts) = *text;
    }
    EACH_ENTRY(Fetch, &by_child, fetch)
        send_request(fetch);
    map_clear(&by_child);
    empty_batch(fetcher);
    return all;
}

/* The child's side */

typedef struct {
    EventPosition after; /* as its id gives it */
    EventText text;
} WantedText;

typedef struct {
    Sequence sequence;
    Run *run;
    LIST_OF(WantedText) wanted;
    LIST_OF(uint32_t) indexes; /* of their records */
    TextFetcher fetcher;
    const Record *record; /* the one being visited */
    size_t visited;       /* of its events */
} Serving;

static void serving_clear(void *self) {
    Serving *serving = self;
    EACH_OF(serving->wanted, wanted)
        event_text_clear(&wanted->text);
    free(serving->wanted.items);
    free(serving->indexes.items);
    text_fetcher_clear(&serving->fetcher);
}

static void cut_text(EventText *text, size_t max_bytes) {
    const char *bytes = json_string_value(text->value);
    size_t length = json_string_length(text->value);
    if (!max_bytes || length <= max_bytes)
        return;
    json_t *start = json_textn(bytes, text_cut(bytes, length, max_bytes));
    event_text_clear(text);
    *text = (EventText){.value = start, .is_cut = true};
}

static void take_if_wanted(const Event *event, void *user) {
    Serving *serving = user;
    serving->visited++;
    EACH_OF(serving->wanted, wanted)
        if (wanted->after.record == serving->record->index && wanted->after.event == serving->visited) {
            wanted->text = event_text_of(event, serving->record);
            cut_text(&wanted->text, serving->fetcher.max_bytes);
            text_fetcher_add(&serving->fetcher, &wanted->text);
        }
}

static bool visit_record(const Record *record, void *user) {
    Serving *serving = user;
    serving->record = record;
    serving->visited = 0;
    events_visit(&serving->run->state, record, take_if_wanted, serving);
    return true;
}

static Op *read_own_texts(void *self) {
    Serving *serving = self;
    if (!serving->indexes.count)
        return NULL;
    RecordQuery query = {.end = serving->run->synced,
                         .indexes = serving->indexes.items,
                         .index_count = serving->indexes.count};
    return run_walk_start(serving->run, &query, visit_record, NEXT(self));
}

static Op *fetch_the_rest(void *self) {
    return text_fetcher_start(&((Serving *)self)->fetcher, NEXT(self));
}

static json_t *text_to_json(const Run *run, const EventText *text) {
    if (text->source)
        return json_pack("{s:o}", "error", json_text(text->source->fault));
    if (!json_is_string(text->value))
        return json_pack("{s:o}", "error", json_textf("agent %s does not have them", run->agent->name));
    return text->is_cut ? json_pack("{s:O}", "start", text->value) : json_share(text->value);
}

static Op *reply(void *self) {
    Serving *serving = self;
    json_t *texts = json_array();
    EACH_OF(serving->wanted, wanted)
        json_array_append_new(texts, text_to_json(serving->run, &wanted->text));
    return sequence_end(self, NULL, json_pack("{s:o}", "texts", texts));
}

static void note_index(Serving *serving, size_t index) {
    EACH_OF(serving->indexes, known)
        if (*known == index)
            return;
    if (index < serving->run->synced)
        *LIST_ADD(serving->indexes) = (uint32_t)index;
}

Op *child_texts_serve_start(Run *run, const json_t *body, Then then) {
    static Step *const steps[] = {read_own_texts, fetch_the_rest, reply, NULL};
    Serving *serving = sequence_new(sizeof *serving, serving_clear, then);
    serving->run = run;
    size_t max_bytes = (size_t)jint(body, "max_bytes");
    serving->fetcher = (TextFetcher){.agent = run->agent,
                                     .max_bytes = max_bytes ? MAX(max_bytes, PREVIEW_BYTES) : 0,
                                     .timeout_ms = (uint64_t)jint(body, "timeout_ms")};
    EACH_ITEM(jget(body, "events"), id) {
        const char *at = json_string_value(id);
        WantedText *wanted = LIST_ADD(serving->wanted);
        if (!event_position_read(&at, &wanted->after) || *at)
            return sequence_end(serving, error_new(ERR_INVALID, "events[%zu] is not an event's id", id_index),
                                NULL);
        note_index(serving, wanted->after.record);
    }
    if (serving->indexes.count)
        qsort(serving->indexes.items, serving->indexes.count, sizeof(uint32_t), record_indexes_compare);
    return sequence_run(serving, steps);
}
