#include "swarmctl/swarm/options.h"

#include "lib/base/file.h"
#include "lib/net/url.h"
#include "swarmctl/terminal/output.h"

const Flag swarm_up_flags[] = {
    {"runtime", 0, "RUNTIME", "docker (the default), process or cluster; a running swarm keeps its own",
     false},
    {"port", 0, "N", "The front door's port (default: 9000 or the next free one; 0: any)", false},
    {"host", 0, "ADDRESS",
     "Publish the front door on this address, or 0.0.0.0, with TLS (default: 127.0.0.1)", false},
    {"tls-cert", 0, "FILE", "The front door's certificate chain, in place of one from the swarm's authority",
     false},
    {"tls-key", 0, "FILE", "Its key", false},
    {"registry", 0, "HOST[/PATH]", "In a cluster, where the nodes get the agents' images", false},
    {"env-file", 0, "FILE", "Read keys and variables from this file too", true},
    {"environment", 0, "NAME", "Apply this entry of the file's `environments`", false},
    {"model", 0, "[AGENT=]PROVIDER/MODEL", "Use this model for one agent, or for all", true},
    {"record", 0, "DIR", "Save the model traffic in this folder, without keys", false},
    {"replay", 0, "DIR", "Answer model calls from a recording; needs no key", false},
    {"no-sandbox", 0, NULL, "In the process runtime, let tools run with all your own access", false},
    {"reset", 0, NULL, "Discard what `agent add`, `remove` and `model` changed", false},
    {"forget", 0, "OPTION", "Drop an option that lasts: environment, env-file, host, tls, port or registry",
     true},
    TRUST_FLAG,
    {0},
};

typedef struct {
    const char *flag, *key; /* on the command line, and in a pool's options */
} Lasting;

static const Lasting lasting[] = {
    {"environment", "environment"}, {"env-file", "env_files"}, {"host", "host"},
    {"tls-cert", "tls_cert"},       {"tls-key", "tls_key"},    {"port", "port"},
    {"registry", "registry"},
};

/* The certificate and its key go together, under either name or as "tls". */
static bool names_flag(const char *word, const char *flag) {
    word += strspn(word, "-");
    bool names_tls = text_is(word, "tls") || text_is(word, "tls-cert") || text_is(word, "tls-key");
    return text_is(word, flag) || (names_tls && text_after(flag, "tls-"));
}

bool options_forget(const json_t *args, const char *flag) {
    EACH_ITEM(jget(args, "forget"), word)
        if (names_flag(json_string_value(word), flag))
            return true;
    return false;
}

static Error *check_forgotten(const json_t *args, const char *word) {
    AUTO(json_t) flags = json_array();
    for (size_t i = 0; i < COUNT(lasting); i++) {
        if (names_flag(word, lasting[i].flag) && jget(args, lasting[i].flag))
            return error_new(ERR_INVALID, "--%s cannot be both given and forgotten", lasting[i].flag);
        if (names_flag(word, lasting[i].flag))
            return NULL;
        json_array_append_new(flags, json_string(lasting[i].flag));
    }
    AUTO(char) list = text_list(flags);
    return error_new(ERR_INVALID, "--forget takes an option that lasts, not \"%s\"; those are %s", word,
                     list);
}

static json_t *absolute(const char *folder, const char *path) {
    AUTO(char) joined = path ? path_join(folder, path) : NULL;
    return joined ? json_text(joined) : NULL;
}

/* Loopback needs no mention. */
static const char *public_host(const json_t *args) {
    const char *host = jstr(args, "host");
    return text_is(host, "127.0.0.1") || text_is(host, "localhost") ? NULL : host;
}

static Error *check_publishing(const json_t *args) {
    const char *host = public_host(args), *registry = jstr(args, "registry");
    if (host && !url_host_is_address(host))
        return error_remedy(error_new(ERR_INVALID, "--host takes an IPv4 address, not \"%s\"", host),
                            "--host 0.0.0.0 takes them all");
    if (!jget(args, "tls-cert") != !jget(args, "tls-key"))
        return error_new(ERR_INVALID, "--tls-cert and --tls-key go together");
    if (registry && (!*registry || strstr(registry, "//") || text_ends_with(registry, "/") ||
                     registry[strspn(registry, "abcdefghijklmnopqrstuvwxyz0123456789._-/:")]))
        return error_new(ERR_INVALID,
                         "--registry takes the start of an image's name, such as registry.example.com/team");
    return NULL;
}

static void keep_lasting(const json_t *args, const json_t *last, json_t *options) {
    for (size_t i = 0; i < COUNT(lasting); i++)
        if (!jget(args, lasting[i].flag) && !options_forget(args, lasting[i].flag))
            jset(options, lasting[i].key, json_deep_copy(jget(last, lasting[i].key)));
    /* A front door that goes back to loopback has no use for the certificate. */
    if (jget(last, "host") && !jget(options, "host") && !jget(args, "tls-cert")) {
        json_object_del(options, "tls_cert");
        json_object_del(options, "tls_key");
    }
}

Error *options_read(const json_t *args, const char *folder, const json_t *last, json_t **out) {
    int64_t port = -1;
    Error *err = check_publishing(args) ?: verb_number(args, "port", 0, UINT16_MAX, &port);
    EACH_ITEM(jget(args, "forget"), word)
        err = err ?: check_forgotten(args, json_string_value(word));
    if (err)
        return err;
    if (jget(args, "record") && jget(args, "replay"))
        return error_new(ERR_INVALID, "--record and --replay cannot be used together");
    json_t *env_files = json_array(), *models = json_array();
    EACH_ITEM(jget(args, "env-file"), file)
        json_array_append_new(env_files, absolute(folder, json_string_value(file)));
    EACH_ITEM(jget(args, "model"), model)
        json_array_append_new(models, json_text(json_string_value(model)));
    json_t *options = json_pack("{s:o, s:o, s:b}", "env_files", env_files, "models", models, "no_sandbox",
                                jbool(args, "no-sandbox"));
    jset(options, "environment", json_text(jstr(args, "environment")));
    jset(options, "record", absolute(folder, jstr(args, "record")));
    jset(options, "replay", absolute(folder, jstr(args, "replay")));
    jset(options, "host", json_text(public_host(args)));
    jset(options, "port", port < 0 ? NULL : json_integer(port));
    jset(options, "tls_cert", absolute(folder, jstr(args, "tls-cert")));
    jset(options, "tls_key", absolute(folder, jstr(args, "tls-key")));
    jset(options, "registry", json_text(jstr(args, "registry")));
    keep_lasting(args, jget(last, "options"), options);
    *out = options;
    return NULL;
}

void options_say_kept(const json_t *args, const json_t *options) {
    AUTO_BUF kept = {0};
    for (size_t i = 0; i < COUNT(lasting); i++) {
        const json_t *value = jget(args, lasting[i].flag) ? NULL : jget(options, lasting[i].key);
        EACH_ITEM(value, item)
            buf_printf(&kept, " --%s %s", lasting[i].flag, json_string_value(item));
        if (json_is_string(value))
            buf_printf(&kept, " --%s %s", lasting[i].flag, json_string_value(value));
        else if (json_integer_value(value))
            buf_printf(&kept, " --%s %lld", lasting[i].flag, json_integer_value(value));
    }
    if (kept.length)
        output_progress("Kept from an earlier up:%s. swarmctl up --forget OPTION drops one.", kept.data);
}
