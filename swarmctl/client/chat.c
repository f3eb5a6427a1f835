#include "swarmctl/client/chat.h"

#include "lib/base/file.h"
#include "lib/net/url.h"
#include "lib/spec/command.h"
#include "swarmctl/home/home.h"
#include "swarmctl/terminal/line.h"
#include "swarmctl/terminal/output.h"

enum { RECAP_TURNS = 3, RECAP_BYTES = 200, HELP_BYTES = 70 };

static const char *const own_commands[][2] = {
    {"help", "List the commands"},
    {"new", "Start a new conversation"},
    {"exit", "Leave, as Ctrl-D and /quit do"},
};

static void print_excerpt(Style style, const char *prefix, const char *text, size_t limit) {
    AUTO_BUF excerpt = {0};
    text_add_excerpt(&excerpt, text, limit);
    output(stderr, style, "%s%s\n", prefix, buf_text(&excerpt));
}

/* The file's commands hide ours. */
static json_t *all_commands(const Conversation *conversation) {
    json_t *commands = json_object();
    for (size_t i = 0; i < COUNT(own_commands); i++)
        json_object_set_new(commands, own_commands[i][0],
                            json_pack("{s:s}", "description", own_commands[i][1]));
    json_object_update(commands, jget(conversation->status, "commands"));
    return commands;
}

static void print_help(const json_t *commands) {
    EACH_MEMBER(commands, name, command) {
        output(stderr, BOLD, "  /%-12s ", name);
        print_excerpt(PLAIN, "", jstr(command, "description") ?: jstr_or(command, "instruction", ""),
                      HELP_BYTES);
    }
}

static Error *greet(Conversation *conversation, bool *has_turns) {
    const Client *client = &conversation->client;
    AUTO(char) thread = url_escape(conversation->thread_id);
    AUTO(char) query = xformat("&mine=true&thread_id=%s", thread);
    AUTO(json_t) earlier = NULL;
    Error *err = conversation_fetch_status(conversation)
                     ?: client_list_runs(client, client_agent(client), query, RECAP_TURNS, &earlier);
    if (err)
        return err;
    const char *welcome = jstr(conversation->status, "welcome_message");
    output(stderr, DIM, "Talking to %s (%s). /? lists the commands; Ctrl-D leaves.\n", client_agent(client),
           jstr_or(conversation->status, "model", "no model"));
    *has_turns = json_array_size(earlier);
    if (welcome && !*has_turns)
        output(stderr, PLAIN, "\n%s%s", welcome, text_ends_with(welcome, "\n") ? "" : "\n");
    for (size_t i = json_array_size(earlier); i--;) {
        const json_t *run = json_array_get(earlier, i);
        print_excerpt(DIM, "\n> ", jstr_or(run, "message", ""), RECAP_BYTES);
        print_excerpt(DIM, "", jstr(run, "result") ?: jstr(run, "status"), RECAP_BYTES);
    }
    return NULL;
}

static Error *history_path(const Client *client, char **path) {
    AUTO(char) home = agentfile_home();
    AUTO(char) folder = path_join(home, "history");
    *path = path_join(folder, client->pool->swarm);
    return dir_create(folder, 0700);
}

/* Serves a command of the chat's own, or a misspelt one. False if `name` is for the agent. */
static bool serve_command(Conversation *conversation, const char *name, bool *leaving) {
    if (!name || jget(jget(conversation->status, "commands"), name))
        return false;
    AUTO(json_t) commands = all_commands(conversation);
    const char *closest = text_closest(name, commands);
    if (text_is(name, "exit") || text_is(name, "quit")) {
        *leaving = true;
    } else if (text_is(name, "help") || text_is(name, "?")) {
        print_help(commands);
    } else if (text_is(name, "new")) {
        free(conversation->thread_id);
        conversation->thread_id = xstrdup(id_new().text);
        output(stderr, DIM, "This is a new conversation.\n");
    } else if (closest) {
        output(stderr, YELLOW, "There is no command /%s; did you mean /%s?\n", name, closest);
    } else {
        output(stderr, YELLOW, "There is no command /%s. To send it as text, start with a space.\n", name);
    }
    return true;
}

/* A reply that failed or was stopped with Ctrl-C leaves the chat open. */
static Error *take_turn(Conversation *conversation, const char *message) {
    Error *err = conversation_send(conversation, message);
    if (!err || err->kind == ERR_WAITING || text_is(err->code, "terminated"))
        return err;
    if (err->kind == ERR_INTERRUPTED && !err->remedy)
        error_free(err);
    else
        error_report("swarmctl", err);
    return NULL;
}

Error *chat(Conversation *conversation) {
    AUTO(char) history = NULL;
    bool leaving = false, has_turns = false;
    Error *err = history_path(&conversation->client, &history) ?: greet(conversation, &has_turns);
    while (!err && !leaving) {
        AUTO(char) line = NULL;
        err = line_read("\n> ", history, &line);
        leaving = !line;
        AUTO(char) name = command_name(line);
        if (text_is_blank(line))
            continue;
        bool served = serve_command(conversation, name, &leaving);
        has_turns = !served || (has_turns && !text_is(name, "new"));
        err = served ? NULL : take_turn(conversation, line);
    }
    if (has_turns)
        output(stderr, DIM, "To go on later, add --thread-id %s\n", conversation->thread_id);
    return err;
}
