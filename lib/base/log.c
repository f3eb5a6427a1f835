#include "lib/base/log.h"

#include <stdio.h>

#include "lib/base/base.h"
#include "lib/base/redact.h"

enum { LINE_MAX_BYTES = 2000 };

void log_line(LogLevel level, const char *trace_id, const char *format, ...) {
    static const char *const names[] = {" info  ", " warn  ", " error "};
    va_list args;
    va_start(args, format);
    AUTO(char) message = xvformat(format, args);
    va_end(args);
    AUTO_BUF clean = {0};
    redact_add(&clean, message, strlen(message), false);

    AUTO_BUF line = {0};
    buf_puts(&line, time_text(clock_unix_ms()).text);
    buf_puts(&line, names[level]);
    text_add_excerpt(&line, buf_text(&clean), LINE_MAX_BYTES);
    if (trace_id) {
        buf_puts(&line, " trace_id=");
        buf_puts(&line, trace_id);
    }
    buf_puts(&line, "\n");
    fputs(line.data, stderr);
}
