#include "lib/base/log.h"

#include <ctype.h>
#include <stdio.h>

#include "lib/base/base.h"
#include "lib/base/id.h"
#include "lib/base/redact.h"

#define JSON_START "{\"time\":\""
#define TRACE_FIELD " trace_id="
#define ROOT_FIELD " root_trace_id="

enum { LINE_MAX_BYTES = 2000, BATCH_MS = 10, BATCH_BYTES = 32 * 1024 };

static Buf held;
static Timer batch;
static bool batching;
static LogOptions form;

static void write_held(void *unused) {
    timer_clear(&batch);
    fwrite(buf_text(&held), 1, held.length, stderr);
    buf_clear(&held);
}

void log_start_batching(void) {
    batching = true;
}

void log_stop_batching(void) {
    batching = false;
    write_held(NULL);
}

void log_configure(LogOptions options) {
    char *former_agent = (char *)form.agent;
    form = options;
    form.agent = xstrdup(options.agent);
    free(former_agent);
}

static void add_text(LogLevel level, const char *message, const char *trace_id, const char *root) {
    static const char *const names[] = {" info  ", " warn  ", " error "};
    buf_puts(&held, time_text(clock_unix_ms()).text);
    buf_puts(&held, names[level]);
    text_add_excerpt(&held, message, LINE_MAX_BYTES);
    if (trace_id) {
        buf_puts(&held, TRACE_FIELD);
        buf_puts(&held, trace_id);
    }
    if (root)
        buf_printf(&held, ROOT_FIELD "%s", root);
}

static void add_json(LogLevel level, const char *message, const char *trace_id, const char *root) {
    static const char *const names[] = {"info", "warn", "error"};
    AUTO_BUF text = {0};
    text_add_excerpt(&text, message, LINE_MAX_BYTES);
    AUTO(json_t) line = json_pack("{s:s, s:s, s:s*, s:s, s:s*, s:s*}", "time",
                                  time_text(clock_unix_ms()).text, "level", names[level], "agent", form.agent,
                                  "message", buf_text(&text), "trace_id", trace_id, "root_trace_id", root);
    buf_json(&held, line);
}

void log_line(LogLevel level, const char *trace_id, const char *format, ...) {
    va_list args;
    va_start(args, format);
    AUTO(char) message = xvformat(format, args);
    va_end(args);
    AUTO_BUF clean = {0};
    redact_add(&clean, message, strlen(message), false);

    const char *root = trace_id && form.root_of ? form.root_of(trace_id, form.user) : NULL;
    (form.as_json ? add_json : add_text)(level, buf_text(&clean), trace_id, root);
    buf_puts(&held, "\n");
    if (!batching || level != LOG_LEVEL_INFO || held.length > BATCH_BYTES)
        write_held(NULL);
    else if (!batch.source)
        timer_set(&batch, BATCH_MS, write_held, NULL);
}

const char *log_time_of(const char *line, size_t length) {
    size_t start = length && *line == '{' ? strlen(JSON_START) : 0;
    bool has_time = length >= start + LOG_TIME_LENGTH && memcmp(line, JSON_START, start) == 0 &&
                    isdigit((unsigned char)line[start]) && line[start + strlen("2027-01-01")] == 'T';
    return has_time ? line + start : NULL;
}

/* Moves a field at the end of `text` into `fields`. */
static void take_last_field(char *text, const char *start, json_t *fields, const char *key) {
    size_t length = strlen(text), field_length = strlen(start) + sizeof(Id) - 1;
    const char *id = length >= field_length ? text_after(text + length - field_length, start) : NULL;
    if (!id || !id_is_valid(id))
        return;
    jset(fields, key, json_string(id));
    text[length - field_length] = '\0';
}

json_t *log_parse(const char *line) {
    const char *time = log_time_of(line, strlen(line));
    if (time != line)
        return (time ? json_loads(line, 0, NULL) : NULL) ?: json_pack("{s:o}", "message", json_text(line));
    AUTO(char) rest = xstrdup(line + LOG_TIME_LENGTH + strspn(line + LOG_TIME_LENGTH, " "));
    size_t level_length = strcspn(rest, " ");
    json_t *fields = json_pack("{s:o, s:o}", "time", json_textn(time, LOG_TIME_LENGTH), "level",
                               json_textn(rest, level_length));
    char *message = rest + level_length + strspn(rest + level_length, " ");
    take_last_field(message, ROOT_FIELD, fields, "root_trace_id");
    take_last_field(message, TRACE_FIELD, fields, "trace_id");
    jset(fields, "message", json_text(message));
    return fields;
}
