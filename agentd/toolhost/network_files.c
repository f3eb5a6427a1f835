#include "agentd/toolhost/network_files.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "lib/base/file.h"

/* Every tool host has this to itself, and unlike /tmp, nobody tidies it. */
#define FOLDER "/dev/shm/.agentd"
#define BUNDLE FOLDER "/ca-bundle.pem"
#define ADDED_ONLY FOLDER "/ca-added.pem"
#define FILE_LIMIT (16 * MIB)

/* Those that win over a project's own settings are set only when they have to be. The others are always set,
 * so that a server which is running already trusts the proxy when a credential is added. */
static const struct {
    const char *name, *path;
    bool overrides;
} trust_variables[] = {
    {"SSL_CERT_FILE", BUNDLE, false},     {"NODE_EXTRA_CA_CERTS", ADDED_ONLY, false},
    {"REQUESTS_CA_BUNDLE", BUNDLE, true}, {"CURL_CA_BUNDLE", BUNDLE, true},
    {"GIT_SSL_CAINFO", BUNDLE, true},     {"PIP_CERT", BUNDLE, true},
    {"CARGO_HTTP_CAINFO", BUNDLE, true},  {"AWS_CA_BUNDLE", BUNDLE, true},
    {"npm_config_cafile", BUNDLE, true},
};

/* A tool may have put a pipe there, which would hold the tool host for ever. */
static bool add_file(Buf *text, const char *path) {
    AUTO_FD fd = path ? open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC) : -1;
    struct stat found;
    if (fstat(fd, &found) < 0 || !S_ISREG(found.st_mode))
        return false;
    AUTO(Error) err = fd_read_all(fd, path, FILE_LIMIT, text);
    buf_puts(text, "\n");
    return !err;
}

static void add_usual_authorities(Buf *bundle) {
    const char *const paths[] = {"/etc/ssl/certs/ca-certificates.crt", "/etc/pki/tls/certs/ca-bundle.crt",
                                 "/etc/ssl/ca-bundle.pem", "/etc/ssl/cert.pem", getenv("AGENTD_CA_FILE")};
    for (size_t i = 0; i < COUNT(paths) && !add_file(bundle, paths[i]); i++)
        continue;
}

/* What the image's or the user's own variables named must stay trusted. */
static void add_named_authorities(Buf *added) {
    AUTO(json_t) paths = json_object();
    for (size_t i = 0; i < COUNT(trust_variables); i++)
        json_object_set_nocheck(paths, getenv(trust_variables[i].name) ?: "", json_true());
    EACH_MEMBER(paths, path, yes)
        add_file(added, path);
}

static Error *write_bundles(const json_t *settings, json_t *variables) {
    AUTO_BUF added = {0};
    AUTO_BUF bundle = {0};
    buf_printf(&added, "%s\n", jstr_or(settings, "authorities", ""));
    add_named_authorities(&added);
    add_usual_authorities(&bundle);
    buf_add(&bundle, added.data, added.length);
    Error *err = file_write(ADDED_ONLY, added.data, added.length, 0644)
                     ?: file_write(BUNDLE, bundle.data, bundle.length, 0644);
    for (size_t i = 0; i < COUNT(trust_variables) && !err; i++)
        if (!trust_variables[i].overrides || jbool(settings, "needs_trust"))
            jset(variables, trust_variables[i].name, json_text(trust_variables[i].path));
    return err;
}

static Error *write_at_home(const char *name, const char *content) {
    AUTO(char) path = path_expand_home(name);
    AUTO(char) folder = path_parent(path);
    AUTO_BUF old = {0};
    if (add_file(&old, path) && strncmp(old.data, content, strcspn(content, "\n") + 1) != 0)
        return NULL;
    return dir_create(folder, 0755) ?: file_write(path, content, strlen(content), 0644);
}

static Error *write_for_variable(const char *name, const char *content, json_t *variables) {
    AUTO(char) path = path_join(FOLDER, name);
    jset(variables, name, json_text(path));
    return file_write(path, content, strlen(content), 0644);
}

/* Where wget is built with GnuTLS, as Debian's is, no variable names its authorities. */
static Error *write_wget_settings(json_t *variables) {
    AUTO_BUF text = {0};
    add_file(&text, getenv("SYSTEM_WGETRC") ?: "/etc/wgetrc");
    buf_puts(&text, "ca_certificate = " BUNDLE "\n");
    return write_for_variable("SYSTEM_WGETRC", buf_text(&text), variables);
}

Error *network_files_write(const json_t *settings, json_t *variables) {
    Error *err = dir_create(FOLDER, 0755) ?: write_bundles(settings, variables);
    if (!err && jbool(settings, "needs_trust"))
        err = write_wget_settings(variables);
    EACH_MEMBER(jget(settings, "files"), name, content) {
        const char *text = json_string_value(content) ?: "";
        if (!err)
            err = text_after(name, "~/") ? write_at_home(name, text)
                                         : write_for_variable(name, text, variables);
    }
    return err;
}
