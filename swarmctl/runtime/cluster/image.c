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

static Op *get_own(Job *job) {
    return image_own_start(NEXT(job));
}

static Op *get_base(Job *job) {
    job_set(job, "own", json_incref(job->last));
    return jget(job->state, "base") ? image_foreign_start(job->state, NEXT(job)) : NULL;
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

static Error *add_folders(const json_t *tools, Buf *archive) {
    Tar *tar = tar_begin(archive);
    tar_add_folder(tar, &DATA_DIR[1], 0755, ROOT_USER);
    tar_add_folder(tar, &PRIVATE_DIR[1], 0700, DAEMON_USER);
    tar_add_folder(tar, &STATE_DIR[1], 0700, DAEMON_USER);
    tar_add_folder(tar, &FRONT_DIR[1], 0700, DAEMON_USER);
    tar_add_folder(tar, "tmp", 01777, ROOT_USER);
    if (tools) {
        tar_add_folder(tar, jstr(tools, "home") + 1, 0700, TOOL_USER);
        tar_add_folder(tar, jstr(jget(tools, "workspace"), "target") + 1, 0700, TOOL_USER);
    }
    Error *err = jstr(tools, "skills") ? add_skills(tar, jstr(tools, "skills")) : NULL;
    tar_end(tar);
    return err;
}

static Op *look_for_build(Job *job) {
    const char *registry = jstr(job->state, "registry");
    AUTO_BUF recipe = {0};
    AUTO_BUF folders = {0};
    AUTO_BUF context = {0};
    buf_printf(&recipe, "FROM %s\nADD folders.tar /\nLABEL " LABEL_IMAGE "=cluster\n",
               jstr(job->state, "base") ? jstr(job->last, "image") : jstr(job->state, "own"));
    if (jstr(job->state, "base"))
        buf_printf(&recipe, "COPY --from=%s " PROGRAM_DIR " " PROGRAM_DIR "\n", jstr(job->state, "own"));
    Error *err = add_folders(jget(job->state, "tools"), &folders);
    if (err)
        return job_end(job, err, NULL);
    Tar *tar = tar_begin(&context);
    tar_add_file(tar, "Dockerfile", 0644, ROOT_USER, &recipe);
    tar_add_file(tar, "folders.tar", 0644, ROOT_USER, &folders);
    tar_end(tar);
    job_set(job, "context", json_stringn_nocheck(context.data, context.length));
    job_set(job, "reference",
            json_textf("%s%sagentd-cluster:%.16s", registry ?: "", registry ? "/" : "",
                       id_hash(context.data, context.length).text));
    return engine_start(ENGINE_FIND, NEXT(job), "/images/%s/json", jstr(job->state, "reference"));
}

static Op *build(Job *job) {
    if (json_is_object(job->last))
        return NULL;
    Buf context = {0};
    buf_add(&context, jstr(job->state, "context"), json_string_length(jget(job->state, "context")));
    AUTO(char) path = xformat("/build?t=%s&forcerm=1", jstr(job->state, "reference"));
    return image_progress_start(&(HttpRequest){.body = &context, .content_type = "application/x-tar"}, path,
                                NULL, NEXT(job));
}

/* Even if it was pushed before: the registry may have lost it, and says at once if it has not. */
static Op *push(Job *job) {
    const char *reference = jstr(job->state, "reference");
    if (!jstr(job->state, "registry"))
        return engine_start(ENGINE_GET, NEXT(job), "/images/%s/json", reference);
    AUTO(json_t) headers = image_registry_headers(reference);
    const char *tag = strrchr(reference, ':');
    AUTO(char) path = xformat("/images/%.*s/push?tag=%s", (int)(tag - reference), reference, tag + 1);
    return image_progress_start(&(HttpRequest){.headers = headers}, path, NULL, NEXT_ANYWAY(job));
}

/* With no registry, the one node is given the image's id, which it never tries to pull. */
static Op *give_reference(Job *job) {
    const char *registry = jstr(job->state, "registry");
    if (job->failure)
        return job_end(job,
                       error_remedy(error_wrap(MOVE(job->failure), "push %s", jstr(job->state, "reference")),
                                    "check the --registry; if it is private: docker login %.*s",
                                    (int)strcspn(registry, "/"), registry),
                       NULL);
    return job_end(
        job, NULL,
        json_pack("{s:O*}", "image", registry ? jget(job->state, "reference") : jget(job->last, "Id")));
}

Op *cluster_image_start(const json_t *recipe, Then then) {
    static Step *const steps[] = {get_own, get_base, look_for_build, build, push, give_reference, NULL};
    return job_start(steps, json_copy((json_t *)recipe), then);
}

static Op *name_own(Job *job) {
    AUTO(char) name = NULL;
    Error *err = image_own_name(&name);
    return op_return(err, err ? NULL : json_text(name), NEXT(job));
}

static Op *find_base(Job *job) {
    job_set(job, "own", json_incref(job->last));
    return jget(job->state, "base") ? image_foreign_find_start(job->state, NEXT(job)) : NULL;
}

/* A base or a copy of the Skills that does not exist yet makes an image that no agent has. */
static Op *look_if_known(Job *job) {
    const char *skills = jstr(jget(job->state, "tools"), "skills");
    if ((jget(job->state, "base") && !jget(job->last, "image")) || (skills && access(skills, F_OK) < 0))
        return job_end(job, NULL, json_object());
    return look_for_build(job);
}

Op *cluster_image_find_start(const json_t *recipe, Then then) {
    static Step *const steps[] = {name_own, find_base, look_if_known, give_reference, NULL};
    return job_start(steps, json_copy((json_t *)recipe), then);
}
