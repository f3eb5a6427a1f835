#include "swarmctl/verbs/client.h"
#include "swarmctl/verbs/describe.h"

enum { MESSAGE_BYTES = 40, DETAIL_BYTES = 200 };

static json_t *tokens_of(const json_t *run, const char *key) {
    return jget(run, "usage") ? json_textf("%lld", (long long)jint(jget(run, "usage"), key)) : json_null();
}

/* `branch` leads to this run's name, and `trunk` to its children's branches. */
static void add_rows(json_t *rows, const json_t *run, const char *branch, const char *trunk) {
    AUTO_BUF message = {0};
    text_add_excerpt(&message, jstr_or(run, "message", ""), MESSAGE_BYTES);
    json_array_append_new(rows, json_pack("[o, s?, s, o, o, s, s?, s]",
                                          json_textf("%s%s", branch, jstr(run, "agent")), jstr(run, "status"),
                                          describe_duration(run).text, tokens_of(run, "input_tokens"),
                                          tokens_of(run, "output_tokens"), describe_cost(run).text,
                                          jstr(run, "model"), buf_text(&message)));
    const json_t *children = jget(run, "children");
    EACH_ITEM(children, child) {
        bool last = child_index + 1 == json_array_size(children);
        AUTO(char) child_branch = xformat("%s%s", trunk, last ? "└─ " : "├─ ");
        AUTO(char) child_trunk = xformat("%s%s", trunk, last ? "   " : "│  ");
        add_rows(rows, child, child_branch, child_trunk);
    }
}

/* What has no room in the table. Returns whether any run is scripted. */
static bool print_details(const json_t *run) {
    AUTO_BUF fault = {0};
    text_add_excerpt(&fault, jstr_or(jget(run, "error"), "message", ""), DETAIL_BYTES);
    if (fault.length && !jstr_is(run, "status", "cancelled"))
        output(stdout, RED, "%s: %s\n", jstr(run, "agent"), fault.data);
    EACH_ITEM(jget(run, "questions"), question)
        if (jstr_is(question, "trace_id", jstr(run, "trace_id")))
            output(stdout, YELLOW, "%s waits on question %s, about %s\n", jstr(run, "agent"),
                   jstr(question, "id"), jstr_or(question, "tool", "a tool"));
    EACH_ITEM(jget(run, "missing_tools"), missing)
        output(stdout, YELLOW, "%s ran without %s\n", jstr(run, "agent"),
               jstr_or(missing, "toolset", "a toolset"));
    bool scripted = jbool(run, "scripted");
    EACH_ITEM(jget(run, "children"), child)
        scripted = print_details(child) || scripted;
    return scripted;
}

static void print_tree(const json_t *top) {
    AUTO(json_t) rows = json_pack("[[s, s, s, s, s, s, s, s]]", "AGENT", "STATUS", "TOOK", "TOKENS IN", "OUT",
                                  "COST", "MODEL", "MESSAGE");
    add_rows(rows, top, "", "");
    output_table(rows);
    putchar('\n');
    if (print_details(top))
        output(stdout, YELLOW, "scripted: these replies came from a file, not from a model\n");
    if (json_array_size(jget(top, "children")))
        output(stdout, DIM, "A run's tokens and cost include those below it.\n");
    output(stdout, DIM, "trace %s, thread %s, started %s\n", jstr(top, "trace_id"), jstr(top, "thread_id"),
           jstr(top, "started_at"));
    if (jstr(top, "parent_trace_id"))
        output(stdout, DIM, "part of %s\n", jstr(top, "parent_trace_id"));
}

static Error *trace(const json_t *args) {
    AUTO_CLIENT client = {0};
    AUTO(json_t) top = NULL;
    Id id;
    Error *err = client_parse_trace_id(verb_operand(args, 0), &id)
                     ?: client_open(&client, args)
                     ?: client_call(&client, NULL, NULL, &top, "/traces/%s", id.text);
    if (!err)
        (jbool(args, "json") ? output_json : print_tree)(top);
    return err;
}

static const Verb trace_verb = {
    .name = "trace",
    .operands = "ID",
    .min_operands = 1,
    .max_operands = 1,
    .help = "Show a run's call tree, with times, tokens and cost",
    .group = GROUP_RUNS,
    .run = trace,
};
TABLE_ROW(verbs, trace_verb);
