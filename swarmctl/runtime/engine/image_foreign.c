/* Images that an agentfile names: pulled if they are missing, and extended with its packages. */
#include <sodium.h>

#include "lib/base/id.h"
#include "lib/net/image_name.h"
#include "lib/net/proxy_variables.h"
#include "lib/net/url.h"
#include "swarmctl/archive/tar.h"
#include "swarmctl/runtime/engine/config.h"
#include "swarmctl/runtime/engine/image.h"
#include "swarmctl/runtime/engine/layout.h"
#include "swarmctl/runtime/engine/names.h"
#include "swarmctl/runtime/runtime.h"

Error *image_reference_parse(const char *reference, ImageReference *parts) {
    Error *err = image_name_check(reference);
    if (err)
        return err;
    AUTO(char) repository = xstrndup(reference, strcspn(reference, "@"));
    char *colon = strchr(strrchr(repository, '/') ?: repository, ':');
    const char *before_tag =
        strchr(reference, '@') ?: colon; /* with no tag, the engine would pull them all */
    if (colon)
        *colon = '\0';
    AUTO(char) first = xstrndup(repository, strcspn(repository, "/"));
    bool has_registry = strchr(repository, '/') && (strpbrk(first, ".:") || text_is(first, "localhost"));
    parts->registry = xstrdup(has_registry && !text_is(first, "index.docker.io") ? first : "docker.io");
    parts->tag = xstrdup(before_tag ? before_tag + 1 : "latest");
    parts->repository = MOVE(repository);
    return NULL;
}

void image_reference_clear(ImageReference *parts) {
    free(parts->registry);
    free(parts->repository);
    free(parts->tag);
}

/* Between steps, `sequence.last` is the engine's account of the image so far, if it has that image. */
typedef struct {
    Sequence sequence;
    const Recipe *recipe;
    Image *image;
    ImageReference parts;
    Error *credentials_fault;
    char *dockerfile, *built; /* of the image with the packages */
} Foreign;

static void foreign_clear(void *self) {
    Foreign *foreign = self;
    image_reference_clear(&foreign->parts);
    error_free(foreign->credentials_fault);
    free(foreign->dockerfile);
    free(foreign->built);
}

static Op *look_for_base(void *self) {
    Foreign *foreign = self;
    return sequence_check(self, image_reference_parse(foreign->recipe->base, &foreign->parts))
               ?: engine_start(ENGINE_FIND, NEXT(self), "/images/%s/json", foreign->recipe->base);
}

static json_t *authorization(const json_t *credentials) {
    AUTO(char) text = json_compact(credentials);
    size_t size = sodium_base64_encoded_len(strlen(text), sodium_base64_VARIANT_URLSAFE);
    AUTO(char) encoded = sodium_bin2base64(xalloc(size), size, (unsigned char *)text, strlen(text),
                                           sodium_base64_VARIANT_URLSAFE);
    return json_pack("{s:s}", "X-Registry-Auth", encoded);
}

json_t *image_registry_headers(const char *reference) {
    AUTO_REFERENCE parts = {0};
    AUTO(json_t) credentials = NULL;
    if (!text_after(reference, "sha256:"))
        error_free(image_reference_parse(reference, &parts)
                       ?: docker_config_credentials(parts.registry, &credentials));
    credentials = credentials ?: json_object();
    return authorization(credentials);
}

static Op *pull_base(void *self) {
    Foreign *foreign = self;
    if (json_is_object(foreign->sequence.last))
        return NULL;
    const ImageReference *parts = &foreign->parts;
    AUTO(json_t) credentials = NULL;
    /* A broken credential store must not stand in the way of a public image. */
    foreign->credentials_fault = docker_config_credentials(parts->registry, &credentials);
    AUTO(json_t) headers = json_object_size(credentials) ? authorization(credentials) : NULL;
    AUTO(char) path = xformat("/images/create?fromImage=%s&tag=%s", parts->repository, parts->tag);
    AUTO(char) title = xformat("Pulling %s", foreign->recipe->base);
    return image_progress_start(&(HttpRequest){.headers = headers}, path, title, NEXT_ANYWAY(self));
}

static Op *find_base(void *self) {
    Foreign *foreign = self;
    const char *reference = foreign->recipe->base;
    const Error *fault = foreign->credentials_fault;
    if (!foreign->sequence.failure)
        return jstr(foreign->sequence.last, "Id")
                   ? NULL
                   : engine_start(ENGINE_GET, NEXT(self), "/images/%s/json", reference);
    Error *err = error_wrap(MOVE(foreign->sequence.failure), "pull %s", reference);
    if (fault)
        err = error_remedy(err, "if the image is private, mend your Docker credentials: %s", fault->message);
    else if (!err->remedy)
        err = error_remedy(err, "check the image's name and the network; if it is private: docker login %s",
                           foreign->parts.registry);
    return sequence_end(self, err, NULL);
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

static Op *look_for_build(void *self) {
    Foreign *foreign = self;
    AUTO_BUF steps = {0};
    add_install_steps(&steps, foreign->recipe->packages);
    if (!steps.length || !jstr(foreign->sequence.last, "Id"))
        return NULL;
    foreign->dockerfile = xformat("FROM %s\nUSER 0\n%sLABEL " LABEL_IMAGE "=packages\n",
                                  jstr(foreign->sequence.last, "Id"), steps.data);
    foreign->built = xformat("agentd-packages:%.16s", id_hash_text(foreign->dockerfile).text);
    foreign->sequence.doing = xformat("add packages to %s", foreign->recipe->base);
    return engine_start(ENGINE_FIND, NEXT(self), "/images/%s/json", foreign->built);
}

/* The builder keeps these out of the image and its history. */
static char *proxy_arguments(void) {
    AUTO(json_t) arguments = proxy_variables(false);
    AUTO(char) text = json_compact(arguments);
    return url_escape(text);
}

static Op *build(void *self) {
    Foreign *foreign = self;
    if (json_is_object(foreign->sequence.last))
        return NULL;
    AUTO_BUF dockerfile = {0};
    AUTO_BUF context = {0};
    buf_puts(&dockerfile, foreign->dockerfile);
    Tar *tar = tar_begin(&context);
    tar_add_file(tar, "Dockerfile", 0644, ROOT_USER, &dockerfile);
    tar_end(tar);
    AUTO(char) arguments = proxy_arguments();
    AUTO(char) path = xformat("/build?t=%s&forcerm=1&buildargs=%s", foreign->built, arguments);
    AUTO(char) title = xformat("Adding packages to %s", foreign->recipe->base);
    return image_progress_start(&(HttpRequest){.body = &context, .content_type = "application/x-tar"}, path,
                                title, NEXT(self));
}

static Op *find_build(void *self) {
    Foreign *foreign = self;
    return jstr(foreign->sequence.last, "Id")
               ? NULL
               : engine_start(ENGINE_GET, NEXT(self), "/images/%s/json", foreign->built);
}

static Op *keep_image(void *self) {
    Foreign *foreign = self;
    if (jstr(foreign->sequence.last, "Id"))
        text_set(&foreign->image->name, jstr(foreign->sequence.last, "Id"));
    foreign->image->config = json_incref(jget(foreign->sequence.last, "Config"));
    return NULL;
}

static Op *foreign_start(Step *const *steps, const Recipe *recipe, Image *image, Then then) {
    Foreign *foreign = sequence_new(sizeof *foreign, foreign_clear, then);
    foreign->recipe = recipe;
    foreign->image = image;
    return sequence_run(foreign, steps);
}

Op *image_foreign_find_start(const Recipe *recipe, Image *image, Then then) {
    static Step *const steps[] = {look_for_base, look_for_build, keep_image, NULL};
    return foreign_start(steps, recipe, image, then);
}

Op *image_foreign_start(const Recipe *recipe, Image *image, Then then) {
    static Step *const steps[] = {look_for_base, pull_base,  find_base,  look_for_build,
                                  build,         find_build, keep_image, NULL};
    return foreign_start(steps, recipe, image, then);
}
