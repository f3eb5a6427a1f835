#include "swarmctl/backup/options.h"

#include <curl/curl.h>

#include "lib/base/file.h"
#include "lib/net/url.h"
#include "swarmctl/runtime/runtime.h"
#include "swarmctl/terminal/output.h"

static const struct {
    const char *key, *flag;
    json_type type;
    bool names_files;
} lasting[] = {
    {"port", "port", JSON_INTEGER, false},
    {"host", "host", JSON_STRING, false},
    {"tls_cert", "tls-cert", JSON_STRING, true},
    {"tls_key", "tls-key", JSON_STRING, true},
    {"environment", "environment", JSON_STRING, false},
    {"env_files", "env-file", JSON_ARRAY, true},
};

static bool is_set(const json_t *value) {
    return json_is_array(value) ? json_array_size(value) > 0 : value != NULL;
}

static json_t *lasting_of(const json_t *options) {
    json_t *kept = json_object();
    for (size_t i = 0; i < COUNT(lasting); i++) {
        const json_t *value = jget(options, lasting[i].key);
        if (is_set(value) && json_typeof(value) == lasting[i].type)
            jset(kept, lasting[i].key, json_deep_copy(value));
    }
    return kept;
}

json_t *backup_options(const json_t *pool) {
    json_t *options = lasting_of(jget(pool, "options"));
    int port = url_port(jstr(pool, "url"));
    if (port)
        jset(options, "port", json_integer(port));
    return options;
}

/* A backup from version 0.1.0 has no options. In the process runtime, its entry agent's URL is the swarm's.
 */
static json_t *options_from_url(const json_t *manifest, const char *entry) {
    const char *url = jstr(jget(jget(manifest, "agents"), entry), "url");
    if (!jstr_is(manifest, "runtime", "process") || !url_port(url))
        return json_object();
    AUTO(char) host = url_loopback_port(url) ? NULL : url_part(url, CURLUPART_HOST);
    return json_pack("{s:i, s:s*}", "port", url_port(url), "host", host);
}

/* A file that was in the project's folder is expected in the one that the project has now. */
static void follow_project(json_t *path, const char *from, const char *to) {
    EACH_ITEM(path, item)
        follow_project(item, from, to);
    if (!from || !json_is_string(path) || !path_is_within(json_string_value(path), from))
        return;
    AUTO(char) moved = xformat("%s%s", to, json_string_value(path) + strlen(from));
    json_string_set(path, moved);
}

/* Trust goes to what the user's own files say, so a backup may not name one that it is about to bring. */
static bool is_here(const json_t *path, const char *flag) {
    bool all_are = true;
    EACH_ITEM(path, item)
        all_are = is_here(item, flag) && all_are;
    if (!json_is_string(path) || access(json_string_value(path), F_OK) == 0)
        return all_are;
    output(stderr, YELLOW, "warning: the swarm had --%s %s, which is not here; pass --%s to the next up\n",
           flag, json_string_value(path), flag);
    return false;
}

static json_t *options_in(const json_t *manifest, const json_t *pool) {
    const json_t *saved = jget(manifest, "options");
    json_t *options = saved ? lasting_of(saved) : options_from_url(manifest, jstr(pool, "entry"));
    for (size_t i = 0; i < COUNT(lasting); i++) {
        json_t *path = lasting[i].names_files ? jget(options, lasting[i].key) : NULL;
        follow_project(path, jstr(manifest, "folder"), jstr(pool, "folder"));
        if (!is_set(jget(jget(pool, "options"), lasting[i].key)) && !is_here(path, lasting[i].flag))
            json_object_del(options, lasting[i].key);
    }
    if (!jget(options, "tls_cert") || !jget(options, "tls_key")) {
        json_object_del(options, "tls_cert");
        json_object_del(options, "tls_key");
    }
    int64_t port = jint(options, "port");
    bool is_valid = port > 0 && port <= UINT16_MAX;
    bool is_taken = is_valid && runtime_port_answers(NULL, (int)port);
    if (is_taken)
        output(stderr, YELLOW, "warning: the swarm had port %lld, which is taken here; up chooses another\n",
               (long long)port);
    if (is_taken || !is_valid)
        json_object_del(options, "port");
    return options;
}

void restore_options(json_t *pool, const json_t *replaced, const json_t *manifest) {
    AUTO(json_t) earlier = replaced ? backup_options(replaced) : options_in(manifest, pool);
    EACH_MEMBER(earlier, key, value)
        if (!is_set(jget(jget(pool, "options"), key)) || text_is(key, "port"))
            json_object_set(jget(pool, "options"), key, value);
}
