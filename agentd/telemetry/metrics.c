#include "agentd/telemetry/metrics.h"

#include <time.h>

#include "agentd/run/registry.h"
#include "agentd/store/store.h"
#include "lib/base/file.h"

typedef enum { COUNTER, GAUGE, HISTOGRAM } Type;

typedef struct {
    const char *name;
    Type type;
    const char *label, *help;
} Family;

static const Family families[METRIC_COUNT] = {
    [METRIC_UP] = {"agentd_up", GAUGE, NULL, "Whether the agent answered this scrape."},
    [METRIC_RUNS] = {"agentd_runs_total", COUNTER, "status", "Runs that have ended."},
    [METRIC_RUN_SECONDS] = {"agentd_run_duration_seconds", HISTOGRAM, NULL,
                            "Time from a run's start to its end."},
    [METRIC_ACTIVE_RUNS] = {"agentd_active_runs", GAUGE, NULL, "Runs that have not ended."},
    [METRIC_WAITING_RUNS] = {"agentd_waiting_runs", GAUGE, NULL, "Runs that wait for a person."},
    [METRIC_MODEL_SECONDS] = {"agentd_model_call_duration_seconds", HISTOGRAM, "model",
                              "Time to a model's whole reply, retries included."},
    [METRIC_RETRIES] = {"agentd_model_retries_total", COUNTER, "model", "Model calls that were sent again."},
    [METRIC_INPUT_TOKENS] = {"agentd_input_tokens_total", COUNTER, "model",
                             "Tokens sent, cached ones included."},
    [METRIC_OUTPUT_TOKENS] = {"agentd_output_tokens_total", COUNTER, "model", "Tokens received."},
    [METRIC_CACHED_TOKENS] = {"agentd_cached_tokens_total", COUNTER, "model",
                              "Tokens read from a prompt cache."},
    [METRIC_COST] = {"agentd_cost_usd_total", COUNTER, "model",
                     "US dollars spent, where the price is known."},
    [METRIC_TOOL_CALLS] = {"agentd_tool_calls_total", COUNTER, "tool", "Tool calls that have ended."},
    [METRIC_TOOL_FAILURES] = {"agentd_tool_failures_total", COUNTER, "tool", "Tool calls that failed."},
    [METRIC_HANDOFFS] = {"agentd_handoffs_total", COUNTER, "to", "Work handed to other agents."},
    [METRIC_REFUSALS] = {"agentd_refusals_total", COUNTER, NULL,
                         "Requests refused for their token or rights."},
    [METRIC_DROPPED_SPANS] = {"agentd_dropped_spans_total", COUNTER, NULL, "Spans that no collector took."},
    [METRIC_JOURNAL_WRITABLE] = {"agentd_journal_writable", GAUGE, NULL,
                                 "Whether the journal can be written."},
    [METRIC_JOURNAL_BYTES] = {"agentd_journal_bytes", GAUGE, NULL, "The size of the journal."},
    [METRIC_DISK_FREE_BYTES] = {"agentd_disk_free_bytes", GAUGE, NULL, "Free space on the journal's disk."},
    [METRIC_MEMORY_BYTES] = {"agentd_resident_memory_bytes", GAUGE, NULL, "The daemon's resident memory."},
    [METRIC_CPU_SECONDS] = {"agentd_cpu_seconds_total", COUNTER, NULL,
                            "Processor time that the daemon has used."},
};

static const double bounds[] = {0.01, 0.1, 0.5, 1, 2.5, 5, 10, 30, 60, 300, 1800};

typedef struct Series {
    struct Series *next;
    double value;
    double buckets[COUNT(bounds) + 1]; /* each holds what is above the one before */
    char label[];
} Series;

void metrics_clear(Metrics *metrics) {
    for (Metric metric = 0; metric < METRIC_COUNT; metric++)
        for (Series *series; (series = metrics->series[metric]); free(series))
            metrics->series[metric] = series->next;
}

static Series *series_of(Metrics *metrics, Metric metric, const char *label) {
    Series **at = &metrics->series[metric];
    while (*at && strcmp((*at)->label, label) != 0)
        at = &(*at)->next;
    if (!*at) {
        *at = xalloc(sizeof(Series) + strlen(label) + 1);
        memcpy((*at)->label, label, strlen(label) + 1);
    }
    return *at;
}

void metric_add(Metrics *metrics, Metric metric, const char *label, double value) {
    Series *series = series_of(metrics, metric, label);
    series->value = families[metric].type == GAUGE ? value : series->value + value;
    size_t bucket = 0;
    while (bucket < COUNT(bounds) && value > bounds[bucket])
        bucket++;
    series->buckets[bucket]++;
}

static void add_label(Buf *out, const char *name, const char *value) {
    buf_printf(out, "%s%s=\"", out->length ? "," : "", name);
    for (; *value; value++) {
        if (strchr("\\\"\n", *value))
            buf_puts(out, "\\");
        buf_add(out, *value == '\n' ? "n" : value, 1);
    }
    buf_puts(out, "\"");
}

static void add_series(Buf *out, const Family *family, const char *agent, const Series *series) {
    AUTO_BUF labels = {0};
    add_label(&labels, "agent", agent);
    if (family->label)
        add_label(&labels, family->label, series->label);
    if (family->type != HISTOGRAM) {
        buf_printf(out, "%s{%s} %.15g\n", family->name, labels.data, series->value);
        return;
    }
    double count = 0;
    for (size_t i = 0; i < COUNT(series->buckets); i++) {
        AUTO(char) bound = i < COUNT(bounds) ? xformat("%g", bounds[i]) : xstrdup("+Inf");
        count += series->buckets[i];
        buf_printf(out, "%s_bucket{%s,le=\"%s\"} %.15g\n", family->name, labels.data, bound, count);
    }
    buf_printf(out, "%s_sum{%s} %.15g\n", family->name, labels.data, series->value);
    buf_printf(out, "%s_count{%s} %.15g\n", family->name, labels.data, count);
}

static void read_process(Metrics *metrics) {
    struct timespec used;
    clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &used);
    series_of(metrics, METRIC_CPU_SECONDS, "")->value = (double)used.tv_sec + (double)used.tv_nsec / 1e9;
    AUTO_BUF pages = {0};
    error_free(file_read("/proc/self/statm", KIB, &pages));
    if (strchr(buf_text(&pages), ' '))
        metric_add(metrics, METRIC_MEMORY_BYTES, "", strtod(strchr(pages.data, ' '), NULL) * getpagesize());
}

static void read_gauges(Metrics *metrics, const Agent *agent) {
    StoreStatus store = store_status(agent->store);
    double waiting = 0;
    EACH_ENTRY(Run, registry_live_runs(agent), run)
        waiting += run->state.status == RUN_WAITING;
    metric_add(metrics, METRIC_UP, "", 1);
    metric_add(metrics, METRIC_ACTIVE_RUNS, "", (double)registry_active_count(agent));
    metric_add(metrics, METRIC_WAITING_RUNS, "", waiting);
    metric_add(metrics, METRIC_JOURNAL_WRITABLE, "", !store_fault(agent->store));
    metric_add(metrics, METRIC_JOURNAL_BYTES, "", (double)store.bytes);
    metric_add(metrics, METRIC_DISK_FREE_BYTES, "", (double)store.disk_free_bytes);
    read_process(metrics);
}

/* A counter that first shows at 1 has no rate for that step. */
static void start_at_zero(Metrics *metrics) {
    for (RunStatus status = RUN_COMPLETED; status <= RUN_CANCELLED; status++)
        series_of(metrics, METRIC_RUNS, run_status_name(status));
    for (Metric metric = 0; metric < METRIC_COUNT; metric++)
        if (!families[metric].label && families[metric].type != GAUGE)
            series_of(metrics, metric, "");
}

json_t *metrics_samples(Metrics *metrics, const Agent *agent) {
    read_gauges(metrics, agent);
    start_at_zero(metrics);
    json_t *samples = json_object();
    for (Metric metric = 0; metric < METRIC_COUNT; metric++) {
        AUTO_BUF lines = {0};
        for (const Series *series = metrics->series[metric]; series; series = series->next)
            add_series(&lines, &families[metric], agent->name, series);
        jset(samples, families[metric].name, json_text(buf_text(&lines)));
    }
    return samples;
}

json_t *metrics_samples_of_down_agent(const char *agent) {
    AUTO_BUF line = {0};
    add_series(&line, &families[METRIC_UP], agent, &(Series){0});
    return json_pack("{s:o}", families[METRIC_UP].name, json_text(line.data));
}

void metrics_write(Buf *out, const json_t *agents) {
    static const char *const types[] = {"counter", "gauge", "histogram"};
    for (const Family *family = families; family < families + METRIC_COUNT; family++) {
        buf_printf(out, "# HELP %s %s\n# TYPE %s %s\n", family->name, family->help, family->name,
                   types[family->type]);
        EACH_ITEM(agents, samples)
            buf_puts(out, jstr_or(samples, family->name, ""));
    }
}
