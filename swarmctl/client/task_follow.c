#include "swarmctl/client/task_follow.h"

#include "swarmctl/client/question.h"
#include "swarmctl/terminal/describe.h"
#include "swarmctl/terminal/line.h"
#include "swarmctl/terminal/output.h"

enum { LOG_PAUSE_MS = 300, CHANGE_WAIT_MS = 20000, RECONNECT_MS = 60000, RECONNECT_PAUSE_MS = 200 };

typedef struct {
    Client *client;
    json_t *run;
    json_t *earlier; /* the chain's runs before it */
    json_t *settled; /* as keys: the questions that were answered here */
    size_t log_bytes;
    bool is_quiet;
} Follow;

typedef struct {
    Op op;
    Buf *text;
} Reading;

static Error *log_arrived(const char *data, size_t length, void *self) {
    buf_add(((Reading *)self)->text, data, length);
    return NULL;
}

Error *task_print_log(const Client *client, const char *id, FILE *out, size_t *from) {
    static const OpType type = {.size = sizeof(Reading)};
    for (;;) {
        AUTO_BUF text = {0};
        AUTO(char) route = xformat("/task-runs/%s/log?from=%zu", id, *from);
        Reading *reading = op_new(&type, AWAITED);
        reading->text = &text;
        swarm_request_start(client->pool, NULL, &(HttpRequest){.url = route, .on_data = log_arrived},
                            THEN(reading, op_forward));
        Error *err = AWAIT(NULL, &reading->op);
        if (err)
            return err;
        output(out, PLAIN, "%s", buf_text(&text));
        *from += text.length;
        if (text.length < MIB) /* a full reply is several MiB, so this was the last */
            return NULL;
    }
}

static bool is_over(const json_t *run) {
    bool goes_on = jstr_is(run, "status", "completed") && json_array_size(jget(run, "then"));
    return run_has_ended(run) && (!goes_on || jget(run, "next") || jget(run, "next_error"));
}

/* Waits out a restart of the front door. */
static Error *refresh(Follow *follow, const char *id, int64_t after) {
    for (uint64_t give_up_ms = clock_monotonic_ms() + RECONNECT_MS;;) {
        json_t *run = NULL;
        Error *err = client_call(follow->client, NULL, NULL, &run, "/task-runs/%s?after=%lld&wait_ms=%d", id,
                                 (long long)after, follow->is_quiet ? CHANGE_WAIT_MS : LOG_PAUSE_MS);
        if (!err) {
            json_decref(follow->run);
            follow->run = run;
        }
        if (!error_is(err, ERR_UNAVAILABLE) || clock_monotonic_ms() > give_up_ms)
            return err;
        error_free(err);
        error_free(client_reopen(follow->client));
        if ((err = AWAIT(NULL, op_sleep(RECONNECT_PAUSE_MS, AWAITED))))
            return err;
    }
}

static Error *only_interrupts(Error *err) {
    AUTO(Error) held = err;
    return error_is(err, ERR_INTERRUPTED) ? MOVE(held) : NULL;
}

static Error *serve_question(Follow *follow, const json_t *question) {
    AUTO(char) options = client_options(follow->client);
    AUTO(json_t) reply = NULL;
    bool can_ask = !follow->is_quiet && line_has_terminal();
    if (!can_ask)
        question_show(question);
    Error *err = can_ask ? question_ask(question, &reply) : NULL;
    if (reply) {
        jset(follow->settled, jstr(question, "id"), json_true());
        return only_interrupts(question_settle(follow->client, jstr(question, "id"), reply));
    }
    if ((err = only_interrupts(err)))
        return err;
    question_show_commands(question, options);
    return error_remedy(error_new(ERR_WAITING, "the Task waits for an answer"),
                        "one of the commands above, then swarmctl task attach %s%s", jstr(follow->run, "id"),
                        options);
}

void task_print_inputs(const json_t *run) {
    EACH_ITEM(jget(run, "inputs"), input) {
        AUTO_BUF path = {0};
        text_add_excerpt(&path, jstr_or(input, "path", ""), PATH_MAX);
        if (jget(input, "run"))
            output_progress("  materials/%s: from %s, run %s", buf_text(&path), jstr(input, "task"),
                            jstr(input, "run"));
        else
            output_progress("  materials/%s: uploaded", buf_text(&path));
    }
    if (jint(run, "unlisted_inputs"))
        output_progress("  and %lld more uploaded files", (long long)jint(run, "unlisted_inputs"));
}

static Error *follow_one(Follow *follow) {
    AUTO(char) id = xstrdup(jstr(follow->run, "id"));
    if (!follow->is_quiet) {
        output(stderr, BOLD, "Task %s, on %s: run %s\n", jstr(follow->run, "task"),
               jstr(follow->run, "agent"), id);
        task_print_inputs(follow->run);
    }
    for (follow->log_bytes = 0;;) {
        const json_t *question = json_array_get(jget(follow->run, "questions"), 0);
        Error *err = follow->is_quiet
                         ? NULL
                         : only_interrupts(task_print_log(follow->client, id, stderr, &follow->log_bytes));
        if (!err && question && !jget(follow->settled, jstr(question, "id")))
            err = serve_question(follow, question);
        if (err || is_over(follow->run) || (err = refresh(follow, id, jint(follow->run, "version"))))
            return err;
    }
}

static void print_outputs(const Follow *follow) {
    const json_t *run = follow->run;
    AUTO(char) outputs = text_list(jget(run, "outputs"));
    if (!follow->is_quiet && jstr_is(run, "status", "completed"))
        output(stdout, PLAIN, "%s %s completed%s%s\n", jstr(run, "id"), jstr(run, "task"),
               *outputs ? ": " : "", outputs);
    fflush(stdout);
}

/* A Task that was rejected has no run, so a failed one is made up to report it. */
static void replace_with_rejected(Follow *follow) {
    const json_t *last = follow->run;
    follow->run =
        json_pack("{s:n, s:O, s:n, s:s, s:O, s:[]}", "id", "task", json_array_get(jget(last, "then"), 0),
                  "agent", "status", "failed", "error", jget(last, "next_error"), "outputs");
    json_decref((json_t *)last);
}

static Error *follow_chain(Follow *follow) {
    for (Error *err; jget(follow->run, "id");) {
        if ((err = follow_one(follow)))
            return err;
        print_outputs(follow);
        if (!jget(follow->run, "next") && !jget(follow->run, "next_error"))
            break;
        json_array_append(follow->earlier, follow->run);
        if (jget(follow->run, "next_error"))
            replace_with_rejected(follow);
        else if ((err = refresh(follow, jstr(follow->run, "next"), 0)))
            return err;
    }
    const json_t *error = jget(follow->run, "error");
    return error ? error_wrap(error_from_json(ERR_FAILED, error), "the Task %s", jstr(follow->run, "task"))
                 : NULL;
}

Error *task_stop(const Client *client, json_t **run) {
    AUTO(json_t) nothing = json_object();
    for (const char *id = jstr(*run, "id"); id; id = jstr(*run, "next")) {
        json_t *stopped = NULL;
        Error *err = client_call(client, NULL, nothing, &stopped, "/task-runs/%s/stop", id);
        if (err)
            return err;
        json_decref(*run);
        *run = stopped;
    }
    return NULL;
}

Error *task_follow(Client *client, const json_t *run) {
    Follow follow = {client, json_share(run), json_array(), json_object(), 0, jbool(client->args, "json")};
    AUTO(char) options = client_options(client);
    Error *err = follow_chain(&follow);
    AUTO(Error) unstopped = error_is(err, ERR_INTERRUPTED) ? task_stop(client, &follow.run) : NULL;
    if (unstopped)
        err = error_remedy(error_wrap(err, "the Task is not stopped"), "swarmctl task stop %s%s",
                           jstr(follow.run, "id"), options);
    if (json_array_size(follow.earlier))
        json_object_set(follow.run, "earlier", follow.earlier);
    if (follow.is_quiet)
        output_json(follow.run);
    else if (!err && json_array_size(jget(follow.run, "outputs")))
        output_progress("To get the files: swarmctl task outputs %s -o DIR%s", jstr(follow.run, "id"),
                        options);
    json_decref(follow.run);
    json_decref(follow.earlier);
    json_decref(follow.settled);
    return err;
}
