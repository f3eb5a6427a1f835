#include "agentd/telemetry/otlp.h"

#include "agentd/telemetry/metrics.h"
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

static struct {
    json_t *settings;
    Buf queue; /* spans as JSON, a line each, which takes a tenth of the memory that objects do */
    size_t batch_bytes, batch_spans; /* those at its start that are on their way */
    Op *transfer, *closing;
    Timer timer;
    int attempts;
    bool is_failing;
} exporter;

static void drop_batch(bool lost) {
    metric_add(METRIC_DROPPED_SPANS, "", lost ? (double)exporter.batch_spans : 0);
    buf_consume(&exporter.queue, exporter.batch_bytes);
    if (!exporter.queue.length)
        buf_clear(&exporter.queue);
    exporter.attempts = 0;
}

static void report(const Error *err) {
    if (err && !exporter.is_failing)
        log_warn(NULL, "the collector does not take spans: %s", err->message);
    if (!err && exporter.is_failing)
        log_info(NULL, "the collector takes spans again");
    exporter.is_failing = err;
}

static bool may_pass(const json_t *response) {
    int64_t status = jint(response, "status");
    return !response || status == 429 || (status >= 502 && status <= 504);
}

static uint64_t retry_delay_ms(const json_t *response) {
    uint64_t asked = strtoull(jstr_or(jget(response, "headers"), "retry-after", ""), NULL, 10);
    static const Backoff backoff = {FIRST_RETRY_MS, LAST_RETRY_MS, .jitter_percent = 50};
    return asked ? MIN(asked, 600) * 1000 : backoff_ms(&backoff, exporter.attempts - 1);
}

static void send_batch(void *unused);

static void batch_sent(Error *fault, json_t *response, void *unused) {
    AUTO(Error) err = fault ?: http_error(response);
    AUTO(json_t) owned = response;
    exporter.transfer = NULL;
    report(err);
    if (err && may_pass(response) && !exporter.closing && ++exporter.attempts < MAX_ATTEMPTS) {
        timer_set(&exporter.timer, retry_delay_ms(response), send_batch, NULL);
        return;
    }
    drop_batch(err);
    if (exporter.closing && (err || !exporter.queue.length))
        op_finish(exporter.closing, NULL, NULL);
    else if (exporter.closing || exporter.queue.length >= BATCH_BYTES)
        send_batch(NULL);
    else if (exporter.queue.length)
        timer_set(&exporter.timer, (uint64_t)jint(exporter.settings, "delay_ms"), send_batch, NULL);
}

static void write_batch(Buf *body) {
    buf_puts(body, "{\"resourceSpans\":[{\"resource\":");
    AUTO(json_t) resource = otlp_resource(jget(exporter.settings, "resource"));
    buf_json(body, resource);
    buf_puts(body,
             ",\"scopeSpans\":[{\"scope\":{\"name\":\"agentd\",\"version\":\"" VERSION "\"},\"spans\":[");
    exporter.batch_bytes = exporter.batch_spans = 0;
    while (exporter.batch_bytes < MIN(exporter.queue.length, BATCH_BYTES)) {
        const char *line = exporter.queue.data + exporter.batch_bytes;
        size_t length = strcspn(line, "\n");
        buf_puts(body, exporter.batch_spans++ ? "," : "");
        buf_add(body, line, length);
        exporter.batch_bytes += length + 1;
    }
    buf_puts(body, "]}]}]}");
}

static void send_batch(void *unused) {
    timer_clear(&exporter.timer);
    if (!exporter.settings) {
        buf_clear(&exporter.queue);
        return;
    }
    AUTO_BUF body = {0};
    write_batch(&body);
    bool is_binary = jstr_is(exporter.settings, "protocol", "http/protobuf");
    if (is_binary) {
        AUTO(json_t) parsed = json_loadb(body.data, body.length, JSON_ALLOW_NUL, NULL);
        buf_resize(&body, 0);
        otlp_protobuf_write(&body, parsed);
    }
    HttpRequest request = {.url = jstr(exporter.settings, "url"),
                           .headers = jget(exporter.settings, "headers"),
                           .body = &body,
                           .content_type = is_binary ? "application/x-protobuf" : "application/json",
                           .timeout_ms = (uint64_t)jint(exporter.settings, "timeout_ms"),
                           .max_bytes = MIB};
    exporter.transfer = http_start(&request, (Then){.done = batch_sent});
}

void otlp_configure(const json_t *settings) {
    json_decref(exporter.settings);
    exporter.settings = json_share(settings);
}

static size_t count_spans(const RunState *state) {
    size_t count = 1;
    EACH_ITEM(state->records, record)
        count += jstr_is(record, "type", "reply") || jstr_is(record, "type", "call_ended") ||
                 jstr(jget(record, "retry"), "model");
    return count;
}

void otlp_export_run(const RunState *state) {
    if (!exporter.settings || !otlp_is_sampled(state, jnum(exporter.settings, "ratio")))
        return;
    if (exporter.queue.length >= QUEUE_BYTES) { /* not even built, so a dead collector costs nothing */
        metric_add(METRIC_DROPPED_SPANS, "", (double)count_spans(state));
        return;
    }
    AUTO(json_t) spans = otlp_spans_of_run(state, jbool(exporter.settings, "content"));
    EACH_ITEM(spans, span) {
        if (exporter.queue.length >= QUEUE_BYTES) {
            metric_add(METRIC_DROPPED_SPANS, "", 1);
            continue;
        }
        buf_json(&exporter.queue, span);
        buf_puts(&exporter.queue, "\n");
    }
    if (exporter.transfer || exporter.attempts)
        return;
    if (exporter.queue.length >= BATCH_BYTES)
        send_batch(NULL);
    else if (!exporter.timer.source)
        timer_set(&exporter.timer, (uint64_t)jint(exporter.settings, "delay_ms"), send_batch, NULL);
}

static void closing_clear(void *self) {
    exporter.closing = NULL;
    otlp_configure(NULL);
    if (exporter.transfer)
        op_cancel(exporter.transfer);
}

Op *otlp_close_start(Then then) {
    static const OpType type = {.size = sizeof(Op), .clear = closing_clear};
    exporter.closing = op_new(&type, then);
    timer_clear(&exporter.timer);
    if (!exporter.settings || !exporter.queue.length || exporter.is_failing)
        op_finish(exporter.closing, NULL, NULL);
    else if (!exporter.transfer)
        send_batch(NULL);
    return exporter.closing;
}
