#include "swarmctl/swarm/remote.h"

#include "swarmctl/swarm/swarm.h"

enum { ANSWER_MS = 10000 };

/* As it was pasted: without spaces, a line end or, with `ends`, those characters around it. */
static char *variable(const char *name, const char *ends) {
    const char *text = getenv(name);
    if (text_is_blank(text))
        return NULL;
    text += strspn(text, " \t\r\n");
    size_t length = strcspn(text, " \t\r\n");
    while (length && strchr(ends, text[length - 1]))
        length--;
    return xstrndup(text, length);
}

bool remote_is_given(void) {
    return !text_is_blank(getenv("AGENTFILE_URL")) || !text_is_blank(getenv("AGENTFILE_TOKEN"));
}

static Error *find_front_door(const json_t *args, Pool *pool) {
    pool->token = variable("AGENTFILE_TOKEN", "");
    pool->url = variable("AGENTFILE_URL", "/");
    if (!pool->token)
        return error_remedy(error_new(ERR_INVALID, "AGENTFILE_URL is set, but AGENTFILE_TOKEN is not"),
                            "set it to the token that an administrator gave you");
    const char *url = pool->url;
    if (url && strncasecmp(url, "http://", strlen("http://")) != 0 &&
        strncasecmp(url, "https://", strlen("https://")) != 0)
        return error_new(ERR_INVALID, "AGENTFILE_URL must start with http:// or https://");
    if (url)
        return NULL;
    AUTO(Pool) local = NULL;
    Error *err = swarm_find(args, &local);
    if (!err) {
        pool->url = MOVE(local->url);
        pool->tls = MOVE(local->tls);
    }
    return error_remedy(err, "set AGENTFILE_URL to the swarm's address");
}

/* From the reply to GET /me. */
static Error *read_swarm(const json_t *me, Pool *pool) {
    pool->swarm = xstrdup(jstr(me, "swarm"));
    pool->entry = xstrdup(jstr(me, "entry"));
    EACH_ITEM(jget(me, "agents"), name)
        if (json_is_string(name))
            LIST_ADD(pool->agents)->name = xstrdup(json_string_value(name));
    return pool->swarm && pool->entry ? NULL
                                      : error_new(ERR_INVALID, "%s is not a swarm's front door", pool->url);
}

Error *remote_find(const json_t *args, Pool **out) {
    AUTO(Pool) pool = pool_new();
    pool->is_remote = true;
    AUTO(json_t) me = NULL;
    HttpRequest request = {.url = "/me", .timeout_ms = ANSWER_MS};
    Error *err =
        find_front_door(args, pool) ?: AWAIT(&me, swarm_request_start(pool, NULL, &request, AWAITED));
    if ((err = err ?: read_swarm(me, pool)))
        return err;
    const char *asked = command_flags(args).name;
    if (asked && !text_is(pool->swarm, asked))
        return error_remedy(
            error_new(ERR_INVALID, "AGENTFILE_URL leads to the swarm %s, not %s", pool->swarm, asked),
            "unset AGENTFILE_URL and AGENTFILE_TOKEN");
    *out = MOVE(pool);
    return NULL;
}
