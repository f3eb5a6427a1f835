#include "swarmctl/runtime/engine/config.h"

#include <sodium.h>

#include "lib/base/base64.h"
#include "lib/base/capture.h"
#include "lib/base/file.h"

#define SYSTEM_SOCKET "/var/run/docker.sock"
#define HUB_ADDRESS "https://index.docker.io/v1/"

static const char *variable(const char *name) {
    const char *value = getenv(name);
    return text_is_blank(value) ? NULL : value;
}

static Error *read_settings(const char *name, json_t **out) {
    AUTO(char) usual = xformat("%s/.docker", variable("HOME") ?: "");
    AUTO(char) path = path_join(variable("DOCKER_CONFIG") ?: usual, name);
    AUTO_BUF text = {0};
    Error *err = file_read(path, 16 * MIB, &text);
    if (err || text_is_blank(buf_text(&text))) {
        error_free(err); /* the docker command goes on without it, too */
        return NULL;
    }
    return error_wrap(json_parse(text.data, text.length, out), "%s", path);
}

static Error *socket_of_host(const char *host, const char *origin, char **path) {
    if (!text_after(host, "unix://"))
        return error_remedy(
            error_new(ERR_FAILED, "%s names the engine at %s, which is not a local socket", origin, host),
            "set DOCKER_HOST to a unix:// address, or run swarmctl on the engine's machine");
    *path = xstrdup(text_after(host, "unix://"));
    return NULL;
}

static Error *socket_of_context(const char *name, char **path) {
    unsigned char digest[crypto_hash_sha256_BYTES];
    char hex[2 * sizeof digest + 1];
    crypto_hash_sha256(digest, (const unsigned char *)name, strlen(name));
    AUTO(char) file =
        xformat("contexts/meta/%s/meta.json", sodium_bin2hex(hex, sizeof hex, digest, sizeof digest));
    AUTO(char) origin = xformat("the Docker context \"%s\"", name);
    AUTO(json_t) context = NULL;
    Error *err = read_settings(file, &context);
    const char *host = jstr(jget(jget(context, "Endpoints"), "docker"), "Host");
    if (!err && !host)
        err = error_remedy(error_new(ERR_FAILED, "%s does not exist", origin),
                           "docker context use default, or set DOCKER_HOST");
    return err ?: socket_of_host(host, origin, path);
}

static char *first_usual_socket(void) {
    const char *runtime = variable("XDG_RUNTIME_DIR"), *home = variable("HOME");
    const char *const candidates[][2] = {
        {"", SYSTEM_SOCKET},
        {runtime, "/docker.sock"},
        {home, "/.docker/desktop/docker.sock"},
        {home, "/.docker/run/docker.sock"},
        {runtime, "/podman/podman.sock"},
        {"", "/run/podman/podman.sock"},
    };
    for (size_t i = 0; i < COUNT(candidates); i++) {
        AUTO(char) path = candidates[i][0] ? xformat("%s%s", candidates[i][0], candidates[i][1]) : NULL;
        if (path && access(path, F_OK) == 0)
            return MOVE(path);
    }
    return xstrdup(SYSTEM_SOCKET);
}

Error *docker_config_socket(char **path) {
    if (variable("DOCKER_HOST"))
        return socket_of_host(variable("DOCKER_HOST"), "DOCKER_HOST", path);
    AUTO(json_t) config = NULL;
    Error *err = read_settings("config.json", &config);
    const char *context = variable("DOCKER_CONTEXT") ?: jstr(config, "currentContext");
    if (err)
        return err;
    if (!text_is_blank(context) && !text_is(context, "default"))
        return socket_of_context(context, path);
    *path = first_usual_socket();
    return NULL;
}

/* `docker login` files a registry under its name, or under a URL. */
static const json_t *entry_for(const json_t *entries, const char *address) {
    if (jget(entries, address))
        return jget(entries, address);
    EACH_MEMBER(entries, key, entry) {
        const char *rest = text_after(text_after(key, "https://") ?: text_after(key, "http://") ?: key, address);
        if (rest && (!*rest || *rest == '/'))
            return entry;
    }
    return NULL;
}

static Error *ask_helper(const char *helper, const char *address, json_t *credentials) {
    AUTO(char) program = xformat("docker-credential-%s", helper);
    AUTO_BUF reply = {0};
    AUTO(json_t) found = NULL;
    Error *err = capture_output((char *[]){program, "get", NULL}, environ, address, &reply);
    if (err && strstr(buf_text(&reply), "credentials not found")) {
        error_free(err);
        return NULL;
    }
    if (err)
        return err;
    error_free(json_parse(reply.data, reply.length, &found)); /* its message would quote the secret */
    if (!jstr(found, "Secret"))
        return error_new(ERR_FAILED, "%s gave no credentials that can be read", program);
    bool is_token = jstr_is(found, "Username", "<token>");
    json_object_set(credentials, is_token ? "identitytoken" : "password", jget(found, "Secret"));
    if (!is_token)
        json_object_set(credentials, "username", jget(found, "Username"));
    return NULL;
}

static Error *read_entry(const json_t *entry, json_t *credentials) {
    static const char *const plain[] = {"username", "password", "identitytoken", "registrytoken"};
    for (size_t i = 0; i < COUNT(plain); i++)
        json_object_set(credentials, plain[i], jget(entry, plain[i]));
    const char *encoded = jstr_or(entry, "auth", "");
    if (!*encoded)
        return NULL;
    AUTO_BUF decoded = {0};
    const char *pair = base64_add_decoded(&decoded, encoded) ? buf_text(&decoded) : "";
    if (!strchr(pair, ':'))
        return error_new(ERR_FAILED, "the \"auth\" in Docker's config.json is not base64 of USER:PASSWORD");
    json_object_set_new(credentials, "username", json_textn(pair, strcspn(pair, ":")));
    json_object_set_new(credentials, "password", json_text(strchr(pair, ':') + 1));
    return NULL;
}

Error *docker_config_credentials(const char *registry, json_t **out) {
    const char *address = text_is(registry, "docker.io") ? HUB_ADDRESS : registry;
    AUTO(json_t) config = NULL;
    AUTO(json_t) credentials = json_object();
    Error *err = read_settings("config.json", &config);
    const char *helper = jstr(jget(config, "credHelpers"), address) ?: jstr(config, "credsStore");
    if (!err && !text_is_blank(helper))
        err = ask_helper(helper, address, credentials);
    if (!err && !json_object_size(credentials))
        err = read_entry(entry_for(jget(config, "auths"), address), credentials);
    if (err)
        return err;
    if (json_object_size(credentials))
        json_object_set_new(credentials, "serveraddress", json_text(address));
    *out = MOVE(credentials);
    return NULL;
}
