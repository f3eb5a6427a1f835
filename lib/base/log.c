#include "lib/base/log.h"

#include <stdio.h>

#include "lib/base/base.h"
#include "lib/base/redact.h"

enum { LINE_MAX_BYTES = 2000, BATCH_MS = 10, BATCH_BYTES = 32 * 1024 };

static Buf held;
static Timer batch;
static bool batching;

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

void log_line(LogLevel level, const char *trace_id, const char *format, ...) {
    static const char *const names[] = {" info  ", " warn  ", " error "};
    va_list args;
    va_start(args, format);
    AUTO(char) message = xvformat(format, args);
    va_end(args);
    AUTO_BUF clean = {0};
    redact_add(&clean, message, strlen(message), false);

    buf_puts(&held, time_text(clock_unix_ms()).text);
    buf_puts(&held, names[level]);
    text_add_excerpt(&held, buf_text(&clean), LINE_MAX_BYTES);
    if (trace_id) {
        buf_puts(&held, " trace_id=");
        buf_puts(&held, trace_id);
    }
    buf_puts(&held, "\n");
    if (!batching || level != LOG_LEVEL_INFO || held.length > BATCH_BYTES)
        write_held(NULL);
    else if (!batch.source)
        timer_set(&batch, BATCH_MS, write_held, NULL);
}
