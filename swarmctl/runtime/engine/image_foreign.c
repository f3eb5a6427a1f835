/* Images that an agentfile names: pulled if they are missing, and extended with its packages. */
#include <ctype.h>
#include <sodium.h>

#include "lib/base/id.h"
#include "lib/net/proxy_variables.h"
#include "lib/net/url.h"
#include "swarmctl/archive/tar.h"
#include "swarmctl/runtime/engine/config.h"
#include "swarmctl/runtime/engine/image.h"
#include "swarmctl/runtime/engine/job.h"
#include "swarmctl/runtime/engine/layout.h"
#include "swarmctl/runtime/engine/names.h"
#include "swarmctl/runtime/runtime.h"

Error *image_reference_parse(const char *reference, json_t **parts) {
    bool valid = isalnum((unsigned char)*reference) && !strstr(reference, "..");
    for (const char *at = reference; *at; at++)
        valid = valid && (isalnum((unsigned char)*at) || strchr("._-/:@", *at));
    if (!valid)
        return error_remedy(error_new(ERR_INVALID, "\"%s\" is not the name of an image", reference),
                            "write it as NAME:TAG, such as python:3.12-slim");
    AUTO(char) repository = xstrndup(reference, strcspn(reference, "@"));
    char *colon = strchr(strrchr(repository, '/') ?: repository, ':');
    const char *before_tag =
        strchr(reference, '@') ?: colon; /* with no tag, the engine would pull them all */
    if (colon)
        *colon = '\0';
    AUTO(char) first = xstrndup(repository, strcspn(repository, "/"));
    bool has_registry = strchr(repository, '/') && (strpbrk(first, ".:") || text_is(first, "localhost"));
    *parts = json_pack("{s:s, s:s, s:s}", "registry",
                       has_registry && !text_is(first, "index.docker.io") ? first : "docker.io", "repository",
                       repository, "tag", before_tag ? before_tag + 1 : "latest");
    return NULL;
}

static Op *look_for_base(Job *job) {
    json_t *parts = NULL;
    Error *err = image_reference_parse(jstr(job->state, "reference"), &parts);
    job_set(job, "parts", parts);
    return err ? job_end(job, err, NULL)
               : engine_start(ENGINE_FIND, NEXT(job), "/images/%s/json", jstr(job->state, "reference"));
}

static json_t *authorization(const json_t *credentials) {
    AUTO(char) text = json_compact(credentials);
    size_t size = sodium_base64_encoded_len(strlen(text), sodium_base64_VARIANT_URLSAFE);
    AUTO(char) encoded = sodium_bin2base64(xalloc(size), size, (unsigned char *)text, strlen(text),
                                           sodium_base64_VARIANT_URLSAFE);
    return json_pack("{s:s}", "X-Registry-Auth", encoded);
}

json_t *image_registry_headers(const char *reference) {
    AUTO(json_t) parts = NULL;
    AUTO(json_t) credentials = NULL;
    if (!text_after(reference, "sha256:"))
        error_free(image_reference_parse(reference, &parts)
                       ?: docker_config_credentials(jstr(parts, "registry"), &credentials));
    credentials = credentials ?: json_object();
    return authorization(credentials);
}

static Op *pull_base(Job *job) {
    if (json_is_object(job->last))
        return NULL;
    const json_t *parts = jget(job->state, "parts");
    AUTO(json_t) credentials = NULL;
    /* A broken credential store must not stand in the way of a public image. */
    AUTO(Error) unread = docker_config_credentials(jstr(parts, "registry"), &credentials);
    if (unread)
        job_set(job, "credentials_fault", json_text(unread->message));
    AUTO(json_t) headers = json_object_size(credentials) ? authorization(credentials) : NULL;
    AUTO(char) path =
        xformat("/images/create?fromImage=%s&tag=%s", jstr(parts, "repository"), jstr(parts, "tag"));
    AUTO(char) title = xformat("Pulling %s", jstr(job->state, "reference"));
    return image_progress_start(&(HttpRequest){.headers = headers}, path, title, NEXT_ANYWAY(job));
}

static Op *find_base(Job *job) {
    const char *reference = jstr(job->state, "reference"), *fault = jstr(job->state, "credentials_fault");
    if (!job->failure)
        return jstr(job->last, "Id") ? NULL
                                     : engine_start(ENGINE_GET, NEXT(job), "/images/%s/json", reference);
    Error *err = error_wrap(MOVE(job->failure), "pull %s", reference);
    if (fault)
        err = error_remedy(err, "if the image is private, mend your Docker credentials: %s", fault);
    else if (!err->remedy)
        err = error_remedy(err, "check the image's name and the network; if it is private: docker login %s",
                           jstr(jget(job->state, "parts"), "registry"));
    return job_end(job, err, NULL);
}

#define APT_INSTALL                                                                                          \
    "export DEBIAN_FRONTEND=noninteractive; apt_install() { apt-get update && "                              \
    "apt-get install -y --no-install-recommends -- \"$@\" && rm -rf /var/lib/apt/lists/*; }; "

/* Package names reach these scripts as arguments, so they stay data. */
static const struct {
    const char *kind, *script;
} installers[] = {
    {"apt", APT_INSTALL "apt_install \"$@\""},
    {"pip", APT_INSTALL "python3 -m pip --version >/dev/null 2>&1 || apt_install python3-pip && "
                        "PIP_BREAK_SYSTEM_PACKAGES=1 python3 -m pip install --no-cache-dir -- \"$@\""},
    {"npm", APT_INSTALL "command -v npm >/dev/null || apt_install npm && npm install --global -- \"$@\""},
};

static void add_install_steps(Buf *dockerfile, const json_t *packages) {
    for (size_t i = 0; i < COUNT(installers); i++) {
        json_t *names = jget(packages, installers[i].kind);
        if (!json_array_size(names))
            continue;
        AUTO(json_t) command = json_pack("[s, s, s, s]", "/bin/sh", "-c", installers[i].script, "sh");
        json_array_extend(command, names);
        buf_puts(dockerfile, "RUN ");
        buf_json(dockerfile, command);
        buf_puts(dockerfile, "\n");
    }
}

static Op *look_for_build(Job *job) {
    AUTO_BUF steps = {0};
    add_install_steps(&steps, jget(job->state, "packages"));
    if (!steps.length || !jstr(job->last, "Id"))
        return NULL;
    AUTO(char) dockerfile =
        xformat("FROM %s\nUSER 0\n%sLABEL " LABEL_IMAGE "=packages\n", jstr(job->last, "Id"), steps.data);
    job_set(job, "dockerfile", json_text(dockerfile));
    job_set(job, "built", json_textf("agentd-packages:%.16s", id_hash_text(dockerfile).text));
    job_set(job, "doing", json_textf("add packages to %s", jstr(job->state, "reference")));
    return engine_start(ENGINE_FIND, NEXT(job), "/images/%s/json", jstr(job->state, "built"));
}

/* The builder keeps these out of the image and its history. */
static char *proxy_arguments(void) {
    AUTO(json_t) arguments = proxy_variables(false);
    AUTO(char) text = json_compact(arguments);
    return url_escape(text);
}

static Op *build(Job *job) {
    if (json_is_object(job->last))
        return NULL;
    AUTO_BUF dockerfile = {0};
    AUTO_BUF context = {0};
    buf_puts(&dockerfile, jstr(job->state, "dockerfile"));
    Tar *tar = tar_begin(&context);
    tar_add_file(tar, "Dockerfile", 0644, ROOT_USER, &dockerfile);
    tar_end(tar);
    AUTO(char) arguments = proxy_arguments();
    AUTO(char) path = xformat("/build?t=%s&forcerm=1&buildargs=%s", jstr(job->state, "built"), arguments);
    AUTO(char) title = xformat("Adding packages to %s", jstr(job->state, "reference"));
    return image_progress_start(&(HttpRequest){.body = &context, .content_type = "application/x-tar"}, path,
                                title, NEXT(job));
}

static Op *find_build(Job *job) {
    return jstr(job->last, "Id")
               ? NULL
               : engine_start(ENGINE_GET, NEXT(job), "/images/%s/json", jstr(job->state, "built"));
}

static Op *give_image(Job *job) {
    return job_end(
        job, NULL,
        json_pack("{s:O*, s:O*}", "image", jget(job->last, "Id"), "image_config", jget(job->last, "Config")));
}

static json_t *state_of(const json_t *recipe) {
    return json_pack("{s:s, s:O*}", "reference", jstr(recipe, "base"), "packages", jget(recipe, "packages"));
}

Op *image_foreign_find_start(const json_t *recipe, Then then) {
    static Step *const steps[] = {look_for_base, look_for_build, give_image, NULL};
    return job_start(steps, state_of(recipe), then);
}

Op *image_foreign_start(const json_t *recipe, Then then) {
    static Step *const steps[] = {look_for_base, pull_base,  find_base,  look_for_build,
                                  build,         find_build, give_image, NULL};
    return job_start(steps, state_of(recipe), then);
}
