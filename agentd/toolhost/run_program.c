#include "agentd/toolhost/run_program.h"

#include "agentd/toolhost/transcript.h"

#define KEPT_HALF (7 * MIB)

char *program_describe_end(const Error *err, const json_t *result) {
    int signal = (int)jint(result, "signal");
    if (err)
        return xstrdup(err->message);
    if (signal)
        return xformat("killed by signal %d (%s)", signal, strsignal(signal));
    return xformat("exit status %d", (int)jint(result, "status"));
}

typedef struct {
    Op op;
    Screen screen;
    Transcript output;
} Running;

static void running_clear(void *self) {
    Running *running = self;
    screen_clear(&running->screen);
    transcript_clear(&running->output);
}

static void printed(int stream, const char *data, size_t length, void *self) {
    Running *running = self;
    transcript_draw(&running->output, &running->screen, data, length);
}

static void ended(Error *taken_err, json_t *taken_result, void *self) {
    AUTO(Error) err = taken_err;
    AUTO(json_t) result = taken_result;
    Running *running = self;
    if (op_stopped(&running->op))
        return;
    AUTO_BUF text = {0};
    transcript_end(&running->output, &running->screen);
    transcript_print(&running->output, &text);
    if (jint_or(result, "status", -1) == 0) {
        op_finish(&running->op, NULL, json_textn(buf_text(&text), text.length));
        return;
    }
    AUTO(char) end = program_describe_end(err, result);
    op_finish(
        &running->op,
        error_new(err ? err->kind : ERR_FAILED, "%s%s%s", end, text.length ? "\n" : "", buf_text(&text)),
        NULL);
}

Op *program_run_start(Program program, const json_t *input, uint64_t timeout_ms, Then then) {
    static const OpType type = {.size = sizeof(Running), .clear = running_clear};
    Running *running = op_new(&type, then);
    if (op_stopped(&running->op))
        return &running->op;
    running->output.half = KEPT_HALF;
    program.merges_output = true;
    program.has_input = input;
    program.on_output = printed;
    Op *child = program_start(&program, THEN(running, ended));
    op_limit(child, timeout_ms,
             error_new(ERR_TIMEOUT, "timed out after %s, and was killed", duration_text(timeout_ms).text));
    if (input) {
        program_write(child, json_string_value(input), json_string_length(input));
        program_close_input(child);
    }
    return &running->op;
}
