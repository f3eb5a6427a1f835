/* Invariants: one batch is on its way at a time, and stays at the start of the queue until it is taken or
 * given up. Every span that is not delivered is counted in METRIC_DROPPED_SPANS. An empty queue has no timer.
 */
#include "agentd/telemetry/otlp.h"

#include "agentd/telemetry/otlp_protobuf.h"
#include "agentd/telemetry/otlp_spans.h"
#include "lib/base/backoff.h"
#include "lib/base/log.h"
#include "lib/net/http_client.h"

enum {
    QUEUE_BYTES = 4 * MIB,
    BATCH_BYTES = 512 * KIB,
    FIRST_RETRY_MS = 500,
    LAST_RETRY_MS = 30000,
    MAX_ATTEMPTS = 10,
};

/* NULL if nothing is to be sent. Borrowed until the loop's next turn. */
static const OtlpConfig *config_of(const OtlpExporter *exporter) {
    return exporter->is_closed ? NULL : exporter->agent->spec->telemetry.otlp;
}

static void drop_batch(OtlpExporter *exporter, bool lost) {
    metric_add(exporter->metrics, METRIC_DROPPED_SPANS, "", lost ? (double)exporter->batch_spans : 0);
    buf_consume(&exporter->queue, exporter->batch_bytes);
    if (!exporter->queue.length)
        buf_clear(&exporter->queue);
    exporter->failed_attempts = 0;
}

static void drop_queue(OtlpExporter *exporter) {
    exporter->batch_bytes = exporter->queue.length;
    exporter->batch_spans = 0;
    for (size_t i = 0; i < exporter->queue.length; i++)
        exporter->batch_spans += exporter->queue.data[i] == '\n';
    drop_batch(exporter, true);
}

static void report(OtlpExporter *exporter, const Error *err) {
    if (err && !exporter->is_failing)
        log_warn(NULL, "the collector does not take spans: %s", err->message);
    if (!err && exporter->is_failing)
        log_info(NULL, "the collector takes spans again");
    exporter->is_failing = err;
}

static bool is_transient(const json_t *response) {
    int64_t status = jint(response, "status");
    return !response || status == 429 || (status >= 502 && status <= 504);
}

static uint64_t retry_delay_ms(const OtlpExporter *exporter, const json_t *response) {
    uint64_t asked = strtoull(jstr_or(jget(response, "headers"), "retry-after", ""), NULL, 10);
    static const Backoff backoff = {FIRST_RETRY_MS, LAST_RETRY_MS, .jitter_percent = 50};
    return asked ? MIN(asked, 600) * 1000 : backoff_ms(&backoff, exporter->failed_attempts - 1);
}

static void send_batch(void *self);

static void send_after_delay(OtlpExporter *exporter) {
    const OtlpConfig *config = config_of(exporter);
    timer_set(&exporter->timer, config ? (uint64_t)config->delay_ms : 0, send_batch, exporter);
}

static void batch_sent(Error *fault, json_t *response, void *self) {
    OtlpExporter *exporter = self;
    AUTO(Error) err = fault ?: http_error(response);
    AUTO(json_t) owned = response;
    exporter->transfer = NULL;
    report(exporter, err);
    if (err && is_transient(response) && !exporter->closing && ++exporter->failed_attempts < MAX_ATTEMPTS) {
        timer_set(&exporter->timer, retry_delay_ms(exporter, response), send_batch, exporter);
        return;
    }
    drop_batch(exporter, err);
    if (exporter->closing && (err || !exporter->queue.length))
        op_finish(exporter->closing, NULL, NULL);
    else if (exporter->closing || exporter->queue.length >= BATCH_BYTES)
        send_batch(exporter);
    else if (exporter->queue.length)
        send_after_delay(exporter);
}

static void write_batch(OtlpExporter *exporter, const OtlpConfig *config, Buf *body) {
    buf_puts(body, "{\"resourceSpans\":[{\"resource\":");
    AUTO(json_t) resource = otlp_resource(exporter->agent->spec, config->resource);
    buf_json(body, resource);
    buf_puts(body,
             ",\"scopeSpans\":[{\"scope\":{\"name\":\"agentd\",\"version\":\"" VERSION "\"},\"spans\":[");
    exporter->batch_bytes = exporter->batch_spans = 0;
    while (exporter->batch_bytes < MIN(exporter->queue.length, BATCH_BYTES)) {
        const char *line = exporter->queue.data + exporter->batch_bytes;
        size_t length = strcspn(line, "\n");
        buf_puts(body, exporter->batch_spans++ ? "," : "");
        buf_add(body, line, length);
        exporter->batch_bytes += length + 1;
    }
    buf_puts(body, "]}]}]}");
}

static void send_batch(void *self) {
    OtlpExporter *exporter = self;
    const OtlpConfig *config = config_of(exporter);
    timer_clear(&exporter->timer);
    if (!config) {
        drop_queue(exporter);
        return;
    }
    AUTO_BUF body = {0};
    write_batch(exporter, config, &body);
    bool is_binary = config->protocol == OTLP_HTTP_PROTOBUF;
    if (is_binary) {
        AUTO(json_t) parsed = json_loadb(body.data, body.length, JSON_ALLOW_NUL, NULL);
        buf_resize(&body, 0);
        otlp_protobuf_write(&body, parsed);
    }
    HttpRequest request = {.url = config->url,
                           .headers = config->headers,
                           .body = &body,
                           .content_type = is_binary ? "application/x-protobuf" : "application/json",
                           .timeout_ms = (uint64_t)config->timeout_ms,
                           .max_bytes = MIB};
    exporter->transfer = http_start(&request, (Then){.done = batch_sent, .user = exporter});
}

/* An estimate, which spares building them. */
static size_t count_spans(const Run *run) {
    size_t count = 1;
    EACH_RECORD(&run->records, record)
        count += record->type == RECORD_REPLY || record->type == RECORD_CALL_ENDED ||
                 (record->type == RECORD_RETRY && record->retry.model);
    return count;
}

void otlp_export_run(OtlpExporter *exporter, const Run *run) {
    const OtlpConfig *config = config_of(exporter);
    if (!config || !otlp_is_sampled(&run->state, config->ratio))
        return;
    if (exporter->queue.length >= QUEUE_BYTES) { /* so a dead collector costs nothing */
        metric_add(exporter->metrics, METRIC_DROPPED_SPANS, "", (double)count_spans(run));
        return;
    }
    AUTO(json_t) spans = otlp_spans_of_run(run, config->content);
    EACH_ITEM(spans, span) {
        if (exporter->queue.length >= QUEUE_BYTES) {
            metric_add(exporter->metrics, METRIC_DROPPED_SPANS, "", 1);
            continue;
        }
        buf_json(&exporter->queue, span);
        buf_puts(&exporter->queue, "\n");
    }
    if (exporter->transfer || exporter->failed_attempts)
        return;
    if (exporter->queue.length >= BATCH_BYTES)
        send_batch(exporter);
    else if (!exporter->timer.source)
        send_after_delay(exporter);
}

typedef struct {
    Op op;
    OtlpExporter *exporter;
} Closing;

static void closing_clear(void *self) {
    OtlpExporter *exporter = ((Closing *)self)->exporter;
    exporter->closing = NULL;
    exporter->is_closed = true;
    if (exporter->transfer)
        op_cancel(exporter->transfer);
}

Op *otlp_close_start(OtlpExporter *exporter, Then then) {
    static const OpType type = {.size = sizeof(Closing), .clear = closing_clear};
    Closing *closing = op_new(&type, then);
    closing->exporter = exporter;
    exporter->closing = &closing->op;
    timer_clear(&exporter->timer);
    if (!config_of(exporter) || !exporter->queue.length || exporter->is_failing)
        op_finish(exporter->closing, NULL, NULL);
    else if (!exporter->transfer)
        send_batch(exporter);
    return &closing->op;
}

void otlp_clear(OtlpExporter *exporter) {
    timer_clear(&exporter->timer);
    buf_clear(&exporter->queue);
}
