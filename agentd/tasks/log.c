#include "agentd/tasks/log.h"

#include "agentd/run/network.h"
#include "agentd/store/tasks.h"
#include "agentd/tasks/folder.h"
#include "agentd/toolhost/run_program.h"
#include "agentd/toolhost/transcript.h"
#include "lib/base/redact.h"

/* Of one command's output, the start is logged as it comes, and the end when it has ended. */
enum { LIVE_BYTES = 256 * 1024, REST_HALF_BYTES = 32 * 1024, GATHER_MS = 100, READ_BYTES = 4 << 20 };

static void add_text(Store *store, const char *id, const char *text, size_t length) {
    AUTO_BUF clean = {0};
    text_add_printable(&clean, text, length);
    if (clean.length)
        store_task_log_append(store, id, clean.data);
}

void task_log_line(Store *store, const char *id, const char *format, ...) {
    va_list args;
    va_start(args, format);
    AUTO(char) text = xvformat(format, args);
    va_end(args);
    AUTO_BUF line = {0};
    redact_add(&line, text, strlen(text), false);
    buf_puts(&line, "\n");
    add_text(store, id, line.data, line.length);
}

static void text_read(Error *err, json_t *text, void *op) {
    op_finish(op, err, json_pack("{s:o*}", "text", text));
}

Op *task_log_read_start(Store *store, const char *id, int64_t from, Then then) {
    static const OpType type = {.size = sizeof(Op)};
    Op *op = op_new(&type, then);
    store_task_log_read_start(store, id, from, READ_BYTES, (Then){op, text_read, op});
    return op;
}

typedef struct {
    Op op;
    Store *store;
    char *id;
    NetworkOwner *network_owner;
    Screen screen;
    Buf unredacted; /* held back, as it may be the start of a secret */
    Buf unsaved;
    size_t live_bytes; /* how much of LIVE_BYTES is used */
    Transcript rest;   /* the output past that */
    Timer save_timer;
} Command;

/* A character that is not whole yet waits for its end. */
static void save_output(void *self) {
    Command *command = self;
    Buf *unsaved = &command->unsaved;
    size_t length = unsaved->length;
    if (length && (unsaved->data[length - 1] & 0x80))
        length = text_cut(unsaved->data, length, length - 1);
    timer_clear(&command->save_timer);
    add_text(command->store, command->id, buf_text(unsaved), length);
    buf_consume(unsaved, length);
}

static void take_output(Command *command, bool more) {
    Buf *unredacted = &command->unredacted;
    AUTO_BUF clean = {0};
    buf_consume(unredacted, redact_add(&clean, buf_text(unredacted), unredacted->length, more));
    size_t live = MIN(clean.length, LIVE_BYTES - command->live_bytes);
    command->live_bytes += live;
    buf_add(&command->unsaved, buf_text(&clean), live);
    transcript_add(&command->rest, buf_text(&clean) + live, clean.length - live);
    if (live && more && !command->save_timer.source)
        timer_set(&command->save_timer, GATHER_MS, save_output, command);
}

static void printed(int stream, const char *data, size_t length, void *self) {
    Command *command = self;
    screen_add(&command->screen, data, length, &command->unredacted);
    screen_settle(&command->screen, &command->unredacted);
    take_output(command, true);
}

static void ended(Error *err, json_t *result, void *self) {
    Command *command = self;
    AUTO(char) end = program_describe_end(err, result);
    if (!err && jint_or(result, "status", -1))
        err = error_new(ERR_FAILED, "%s", end);
    json_decref(result);
    op_finish(&command->op, err, NULL);
}

static void command_clear(void *self) {
    Command *command = self;
    size_t settled = command->unredacted.length;
    screen_print(&command->screen, &command->unredacted);
    screen_clear(&command->screen);
    if (command->unredacted.length > settled)
        buf_puts(&command->unredacted, "\n");
    take_output(command, false);
    transcript_print(&command->rest, &command->unsaved);
    save_output(command);
    AUTO(char) refusals = network_owner_take_refusals(command->network_owner);
    if (refusals)
        task_log_line(command->store, command->id, "%s", refusals);
    network_owner_end(command->network_owner);
    buf_clear(&command->unredacted);
    buf_clear(&command->unsaved);
    transcript_clear(&command->rest);
    free(command->id);
}

Op *task_log_command_start(Agent *agent, const char *id, const char *text, Then then) {
    static const OpType type = {.size = sizeof(Command), .clear = command_clear};
    Command *command = op_new(&type, then);
    command->store = agent->store;
    command->network_owner = network_owner_new(agent, "a Task's command");
    command->id = xstrdup(id);
    command->rest.half = REST_HALF_BYTES;
    /* Buffered output would be lost with a step that is killed. */
    AUTO(json_t) env = json_pack("{s:s, s:s}", "TASK_RUN_ID", id, "PYTHONUNBUFFERED", "1");
    AUTO(char) folder = folder_of(id);
    Program program = {.command = text,
                       .cwd = folder,
                       .env = env,
                       .merges_output = true,
                       .on_output = printed,
                       .owner = network_owner_token(command->network_owner)};
    program_start(&program, THEN(command, ended));
    return &command->op;
}
