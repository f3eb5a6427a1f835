#include "swarmctl/swarm/remote.h"

#include "swarmctl/swarm/swarm.h"

enum { ANSWER_MS = 10000 };

/* As it was pasted: without spaces, a line end or, with `ends`, those characters around it. */
static json_t *variable(const char *name, const char *ends) {
    const char *text = getenv(name);
    if (text_is_blank(text))
        return NULL;
    text += strspn(text, " \t\r\n");
    size_t length = strcspn(text, " \t\r\n");
    while (length && strchr(ends, text[length - 1]))
        length--;
    return json_textn(text, length);
}

bool remote_is_given(void) {
    return !text_is_blank(getenv("AGENTFILE_URL")) || !text_is_blank(getenv("AGENTFILE_TOKEN"));
}

static Error *find_door(const json_t *args, json_t *pool) {
    jset(pool, "token", variable("AGENTFILE_TOKEN", ""));
    jset(pool, "url", variable("AGENTFILE_URL", "/"));
    if (!jget(pool, "token"))
        return error_remedy(error_new(ERR_INVALID, "AGENTFILE_URL is set, but AGENTFILE_TOKEN is not"),
                            "set it to the token that an administrator gave you");
    const char *url = jstr(pool, "url");
    if (url && strncasecmp(url, "http://", strlen("http://")) != 0 &&
        strncasecmp(url, "https://", strlen("https://")) != 0)
        return error_new(ERR_INVALID, "AGENTFILE_URL must start with http:// or https://");
    if (url)
        return NULL;
    AUTO(json_t) local = NULL;
    Error *err = swarm_find(args, &local);
    jset(pool, "url", json_incref(jget(local, "url")));
    jset(pool, "tls", json_incref(jget(local, "tls")));
    return error_remedy(err, "set AGENTFILE_URL to the swarm's address");
}

Error *remote_find(const json_t *args, json_t **out) {
    AUTO(json_t) pool = json_pack("{s:b, s:{}}", "remote", true, "agents");
    AUTO(json_t) me = NULL;
    HttpRequest request = {.url = "/me", .timeout_ms = ANSWER_MS};
    Error *err = find_door(args, pool) ?: AWAIT(&me, swarm_request_start(pool, NULL, &request, AWAITED));
    if (err)
        return err;
    if (!jstr(me, "swarm") || !jstr(me, "entry"))
        return error_new(ERR_INVALID, "%s is not a swarm's front door", jstr(pool, "url"));
    if (jstr(args, "name") && !jstr_is(me, "swarm", jstr(args, "name")))
        return error_remedy(error_new(ERR_INVALID, "AGENTFILE_URL leads to the swarm %s, not %s",
                                      jstr(me, "swarm"), jstr(args, "name")),
                            "unset AGENTFILE_URL and AGENTFILE_TOKEN");
    jset(pool, "swarm", json_incref(jget(me, "swarm")));
    jset(pool, "entry", json_incref(jget(me, "entry")));
    EACH_ITEM(jget(me, "agents"), name)
        jset(jget(pool, "agents"), json_string_value(name), json_object());
    *out = MOVE(pool);
    return NULL;
}
