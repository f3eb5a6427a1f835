#include "swarmctl/client/client.h"

#include <ctype.h>

#include "lib/net/url.h"
#include "swarmctl/swarm/remote.h"
#include "swarmctl/terminal/output.h"

enum { READ_MS = 30000 };

void client_clear(Client *client) {
    json_decref(client->pool);
}

Error *client_check_agent(const Client *client) {
    if (!client_agent(client))
        return error_remedy(error_new(ERR_FORBIDDEN, "no agent is assigned to you"), "ask an administrator");
    return swarm_check_agent(client->pool, client_agent(client));
}

Error *client_find(Client *client, const json_t *args) {
    client->args = args;
    return remote_is_given() ? remote_find(args, &client->pool) : swarm_find(args, &client->pool);
}

Error *client_open(Client *client, const json_t *args) {
    return client_find(client, args) ?: client_check_agent(client);
}

Error *client_reopen(Client *client) {
    AUTO(json_t) named = json_pack("{s:O}", "name", jget(client->pool, "swarm"));
    json_t *pool = NULL;
    Error *err = remote_is_given() ? remote_find(named, &pool) : swarm_find(named, &pool);
    if (!err) {
        json_decref(client->pool);
        client->pool = pool;
    }
    return err;
}

const char *client_agent(const Client *client) {
    json_t *agents = jget(client->pool, "agents");
    const char *entry = jstr(client->pool, "entry");
    return jstr(client->args, "agent")
               ?: jget(agents, entry) ? entry
                                      : json_object_iter_key(json_object_iter(agents));
}

char *client_options(const Client *client) {
    bool named = jget(client->args, "name") || jget(client->args, "file");
    return named ? xformat(" --name %s", jstr(client->pool, "swarm")) : xstrdup("");
}

Error *client_call(const Client *client, const char *agent, const json_t *body, json_t **reply,
                   const char *path_format, ...) {
    va_list args;
    va_start(args, path_format);
    AUTO(char) path = xvformat(path_format, args);
    va_end(args);
    HttpRequest request = {.url = path, .json = body, .timeout_ms = body ? 0 : READ_MS};
    return AWAIT(reply, swarm_request_start(client->pool, agent, &request, AWAITED));
}

static int newest_first(const void *a, const void *b) {
    return strcmp(jstr_or(*(json_t *const *)b, "started_at", ""),
                  jstr_or(*(json_t *const *)a, "started_at", ""));
}

static json_t *newest(const json_t *runs, size_t limit) {
    size_t count = json_array_size(runs);
    json_t **order = xalloc(count * sizeof *order), *kept = json_array();
    EACH_ITEM(runs, run)
        order[run_index] = run;
    qsort(order, count, sizeof *order, newest_first);
    for (size_t i = 0; i < MIN(count, limit); i++)
        json_array_append(kept, order[i]);
    free(order);
    return kept;
}

Error *client_list_runs(const Client *client, const char *agent, const char *query, size_t limit,
                        json_t **runs) {
    AUTO(json_t) all = json_array();
    EACH_MEMBER(jget(client->pool, "agents"), name, member) {
        if (agent && !text_is(agent, name))
            continue;
        AUTO(json_t) page = NULL;
        AUTO(Error) err = client_call(client, name, NULL, &page, "/runs?limit=%zu%s", limit, query);
        if (err && (agent || err->kind != ERR_UNAVAILABLE || jstr_is(client->pool, "entry", name)))
            return MOVE(err);
        if (err)
            output(stderr, YELLOW, "the runs of %s are left out: %s\n", name, err->message);
        json_array_extend(all, jget(page, "runs"));
    }
    *runs = newest(all, limit);
    return NULL;
}

void client_add_filter(Buf *query, const char *name, const char *value) {
    AUTO(char) escaped = value ? url_escape(value) : NULL;
    if (escaped)
        buf_printf(query, "&%s=%s", name, escaped);
}

Error *client_parse_trace_id(const char *text, Id *id) {
    const char *start = text + strspn(text, " \t");
    size_t length = strcspn(start, " \t\r\n");
    *id = (Id){0};
    for (size_t i = 0; length < sizeof id->text && i < length; i++)
        id->text[i] = (char)tolower((unsigned char)start[i]);
    if (id_is_valid(id->text) && text_is_blank(start + length))
        return NULL;
    return error_remedy(error_new(ERR_NOT_FOUND, "there is no run \"%s\": a run's id is 32 hex digits", text),
                        "swarmctl runs");
}

char *client_words(const json_t *args, size_t first) {
    Buf words = {0};
    for (size_t i = first; verb_operand(args, i); i++)
        buf_printf(&words, "%s%s", i > first ? " " : "", verb_operand(args, i));
    return buf_take(&words);
}
