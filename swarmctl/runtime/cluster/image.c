/* A service takes no upload, so all that a container needs is in its image: agentd, the agent's Skills, and
 * the folders from which new volumes take their owners. */
#include "swarmctl/runtime/engine/image.h"

#include "lib/base/file.h"
#include "lib/base/id.h"
#include "lib/base/zipfile.h"
#include "lib/spec/task.h"
#include "swarmctl/archive/tar.h"
#include "swarmctl/runtime/cluster/cluster.h"
#include "swarmctl/runtime/engine/layout.h"
#include "swarmctl/runtime/engine/names.h"

typedef struct {
    Sequence sequence;
    const Recipe *recipe;
    Image *image;
    char *own; /* the image that agentd is taken from */
    Image base;
    Buf context;
    char *reference;
} Build;

static void build_clear(void *self) {
    Build *build = self;
    free(build->own);
    free(build->base.name);
    json_decref(build->base.config);
    buf_clear(&build->context);
    free(build->reference);
}

static Op *build_start(Step *const *steps, const Recipe *recipe, Image *image, Then then) {
    Build *build = sequence_new(sizeof *build, build_clear, then);
    build->recipe = recipe;
    build->image = image;
    return sequence_run(build, steps);
}

static Op *get_own(void *self) {
    return image_own_start(NEXT(self));
}

static Op *get_base(void *self) {
    Build *build = self;
    build->own = xstrdup(json_string_value(build->sequence.last));
    return build->recipe->base ? image_foreign_start(build->recipe, &build->base, NEXT(self)) : NULL;
}

static Error *add_skills(Tar *tar, const char *folder) {
    AUTO(json_t) files = json_object();
    AUTO(json_t) parents = json_object();
    Error *err = zipfile_gather(folder, SKILLS_FOLDER "/", files, NULL);
    EACH_MEMBER(files, target, source) {
        AUTO_BUF content = {0};
        err = err ?: file_read(json_string_value(source), 256 * MIB, &content);
        tar_add_parents(tar, target, parents);
        tar_add_file(tar, target + 1, access(json_string_value(source), X_OK) == 0 ? 0755 : 0644, ROOT_USER,
                     &content);
    }
    return err;
}

static Error *add_folders(const Recipe *recipe, Buf *archive) {
    Tar *tar = tar_begin(archive);
    tar_add_folder(tar, &DATA_DIR[1], 0755, ROOT_USER);
    tar_add_folder(tar, &PRIVATE_DIR[1], 0700, DAEMON_USER);
    tar_add_folder(tar, &STATE_DIR[1], 0700, DAEMON_USER);
    tar_add_folder(tar, &FRONT_DIR[1], 0700, DAEMON_USER);
    tar_add_folder(tar, "tmp", 01777, ROOT_USER);
    if (recipe->home) {
        tar_add_folder(tar, &SOCKET_DIR[1], 0755, TOOL_USER);
        tar_add_folder(tar, recipe->home + 1, 0700, TOOL_USER);
        tar_add_folder(tar, recipe->workspace + 1, 0700, TOOL_USER);
    }
    Error *err = recipe->skills ? add_skills(tar, recipe->skills) : NULL;
    tar_end(tar);
    return err;
}

static Op *look_for_build(void *self) {
    Build *build = self;
    const char *registry = build->recipe->registry;
    AUTO_BUF dockerfile = {0};
    AUTO_BUF folders = {0};
    buf_printf(&dockerfile, "FROM %s\nADD folders.tar /\nLABEL " LABEL_IMAGE "=cluster\n",
               build->base.name ?: build->own);
    if (build->recipe->base)
        buf_printf(&dockerfile, "COPY --from=%s " PROGRAM_DIR " " PROGRAM_DIR "\n", build->own);
    Error *err = add_folders(build->recipe, &folders);
    if (err)
        return sequence_end(self, err, NULL);
    Tar *tar = tar_begin(&build->context);
    tar_add_file(tar, "Dockerfile", 0644, ROOT_USER, &dockerfile);
    tar_add_file(tar, "folders.tar", 0644, ROOT_USER, &folders);
    tar_end(tar);
    const char *slash = registry ? "/" : "";
    build->reference = xformat("%s%sagentd-cluster:%.16s", registry ?: "", slash,
                               id_hash(build->context.data, build->context.length).text);
    return engine_start(ENGINE_FIND, NEXT(self), "/images/%s/json", build->reference);
}

static Op *build_if_missing(void *self) {
    Build *build = self;
    if (json_is_object(build->sequence.last))
        return NULL;
    AUTO(char) path = xformat("/build?t=%s&forcerm=1", build->reference);
    return image_progress_start(&(HttpRequest){.body = &build->context, .content_type = "application/x-tar"},
                                path, NULL, NEXT(self));
}

/* Even if it was pushed before: the registry may have lost it, and says at once if it has not. */
static Op *push(void *self) {
    Build *build = self;
    const char *reference = build->reference;
    if (!build->recipe->registry)
        return engine_start(ENGINE_GET, NEXT(self), "/images/%s/json", reference);
    AUTO(json_t) headers = image_registry_headers(reference);
    const char *tag = strrchr(reference, ':');
    AUTO(char) path = xformat("/images/%.*s/push?tag=%s", (int)(tag - reference), reference, tag + 1);
    return image_progress_start(&(HttpRequest){.headers = headers}, path, NULL, NEXT_ANYWAY(self));
}

/* With no registry, the one node is given the image's id, which it never tries to pull. */
static Op *name_image(void *self) {
    Build *build = self;
    const char *registry = build->recipe->registry;
    if (build->sequence.failure)
        return sequence_end(
            self,
            error_remedy(error_wrap(MOVE(build->sequence.failure), "push %s", build->reference),
                         "check the --registry; if it is private: docker login %.*s",
                         (int)strcspn(registry, "/"), registry),
            NULL);
    build->image->name = xstrdup(registry ? build->reference : jstr(build->sequence.last, "Id"));
    return NULL;
}

Op *cluster_image_start(const Recipe *recipe, Image *image, Then then) {
    static Step *const steps[] = {get_own,    get_base, look_for_build, build_if_missing, push,
                                  name_image, NULL};
    return build_start(steps, recipe, image, then);
}

static Op *find_base(void *self) {
    Build *build = self;
    Error *err = image_own_name(&build->own);
    if (err || !build->recipe->base)
        return sequence_check(self, err);
    return image_foreign_find_start(build->recipe, &build->base, NEXT(self));
}

/* A base or a copy of the Skills that does not exist yet makes an image that no agent has. */
static Op *look_if_known(void *self) {
    Build *build = self;
    const Recipe *recipe = build->recipe;
    if ((recipe->base && !build->base.name) || (recipe->skills && access(recipe->skills, F_OK) < 0))
        return sequence_end(self, NULL, NULL);
    return look_for_build(self);
}

Op *cluster_image_find_start(const Recipe *recipe, Image *image, Then then) {
    static Step *const steps[] = {find_base, look_if_known, name_image, NULL};
    return build_start(steps, recipe, image, then);
}
