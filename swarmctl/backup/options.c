#include "swarmctl/backup/options.h"

#include <curl/curl.h>

#include "lib/base/file.h"
#include "lib/net/url.h"
#include "swarmctl/runtime/runtime.h"
#include "swarmctl/terminal/output.h"

/* With the port that it really has. The caller clears them. */
static UpOptions options_of(const Pool *pool) {
    UpOptions options = {0};
    rows_copy(&up_options_table, &pool->options, &options);
    if (url_port(pool->url))
        options.port = url_port(pool->url);
    return options;
}

json_t *backup_options(const Pool *pool) {
    AUTO_OPTIONS options = options_of(pool);
    json_t *json = json_object();
    EACH_LASTING(option)
        if (option->is_backed_up && option_is_set(option, &options))
            jset(json, option->key, rows_write_key(&up_options_table, &options, option->key));
    return json;
}

/* A backup from version 0.1.0 has no options. In the process runtime, its entry agent's URL is the swarm's.
 */
static void read_url(const Manifest *manifest, const char *entry, UpOptions *options) {
    const char *url = jstr(jget(manifest->agents, entry), "url");
    if (!text_is(manifest->runtime, "process") || !url_port(url))
        return;
    options->port = url_port(url);
    options->host = url_loopback_port(url) ? NULL : url_part(url, CURLUPART_HOST);
}

/* One by one, so that an option of the wrong type costs no other. */
static void read_saved(const json_t *saved, UpOptions *options) {
    EACH_LASTING(option) {
        AUTO(json_t) json = json_pack("{s:O*}", option->key, jget(saved, option->key));
        AUTO_OPTIONS one = {0};
        AUTO(Error) err = rows_read(&up_options_table, json, &one);
        if (!err && option->is_backed_up)
            option_copy(option, &one, options);
    }
}

/* A file that was in the project's folder is expected in the one that the project has now. */
static void follow_project(TextList paths, const char *from, const char *to) {
    EACH_OF(paths, path) {
        if (!from || !path_is_within(*path, from))
            continue;
        AUTO(char) moved = xformat("%s%s", to, *path + strlen(from));
        text_set(path, moved);
    }
}

/* Trust goes to what the user's own files say, so a backup may not name one that it is about to bring. */
static bool are_here(TextList paths, const char *flag) {
    bool all_are = true;
    EACH_OF(paths, path) {
        if (access(*path, F_OK) == 0)
            continue;
        output(stderr, YELLOW,
               "warning: the swarm had --%s %s, which is not here; pass --%s to the next up\n", flag, *path,
               flag);
        all_are = false;
    }
    return all_are;
}

/* The caller clears them. */
static UpOptions options_in(const Manifest *manifest, const Pool *pool) {
    UpOptions options = {.port = -1};
    if (manifest->options)
        read_saved(manifest->options, &options);
    else
        read_url(manifest, pool->entry, &options);
    EACH_LASTING(option) {
        if (option->kind != OPTION_FILE && option->kind != OPTION_FILES)
            continue;
        follow_project(option_texts(option, &options), manifest->folder, pool->folder);
        if (!option_is_set(option, &pool->options) && !are_here(option_texts(option, &options), option->flag))
            option_copy(option, NULL, &options);
    }
    if (!options.tls_cert || !options.tls_key) {
        text_set(&options.tls_cert, NULL);
        text_set(&options.tls_key, NULL);
    }
    bool is_valid = options.port > 0 && options.port <= UINT16_MAX;
    bool is_taken = is_valid && runtime_port_answers(NULL, (int)options.port);
    if (is_taken)
        output(stderr, YELLOW, "warning: the swarm had port %lld, which is taken here; up chooses another\n",
               (long long)options.port);
    if (is_taken || !is_valid)
        options.port = -1;
    return options;
}

void restore_options(Pool *pool, const Pool *replaced, const Manifest *manifest) {
    AUTO_OPTIONS earlier = replaced ? options_of(replaced) : options_in(manifest, pool);
    EACH_LASTING(option) {
        bool is_wanted = option->kind == OPTION_PORT || !option_is_set(option, &pool->options);
        if (option->is_backed_up && is_wanted && option_is_set(option, &earlier))
            option_copy(option, &earlier, &pool->options);
    }
}
