/* The image of agentd, its libraries, busybox and the CA certificates, made from this machine's own files. */
#include <glob.h>
#include <sys/stat.h>

#include "lib/base/capture.h"
#include "lib/base/file.h"
#include "lib/base/id.h"
#include "lib/cover/link.h"
#include "lib/net/url.h"
#include "swarmctl/archive/tar.h"
#include "swarmctl/home/programs.h"
#include "swarmctl/runtime/engine/image.h"
#include "swarmctl/runtime/engine/layout.h"
#include "swarmctl/runtime/engine/names.h"
#include "swarmctl/runtime/runtime.h"
#include "swarmctl/terminal/output.h"

#define REPOSITORY "agentd"

enum { FILE_LIMIT = 256 * MIB };

/* `files` maps a path in the image to the file on this machine. */
static void add_if_present(json_t *files, const char *target, const char *source) {
    if (!jget(files, target) && access(source, R_OK) == 0)
        json_object_set_new(files, target, json_text(source));
}

/* What iconv loads to read pages and files in other character sets. */
static void add_converters(json_t *files, const char *libc) {
    AUTO(char) real = realpath(libc, NULL);
    AUTO(char) folder = path_parent(real ?: libc);
    AUTO(char) pattern = xformat("%s/gconv/{*.so,gconv-modules,gconv-modules.d/*}", folder);
    glob_t found = {0};
    glob(pattern, GLOB_BRACE, NULL, &found);
    for (size_t i = 0; i < found.gl_pathc; i++) {
        AUTO(char) target = xformat(PROGRAM_DIR "%s", found.gl_pathv[i] + strlen(folder));
        add_if_present(files, target, found.gl_pathv[i]);
    }
    globfree(&found);
}

/* A line of the loader's list: "\tNAME => PATH (ADDRESS)", or "\tPATH (ADDRESS)" for the loader itself. */
static Error *add_library(json_t *files, char *line) {
    char *name = line + strspn(line, "\t"), *arrow = strstr(name, " => "), *address = strstr(name, " (0x");
    if (!address)
        return arrow ? error_new(ERR_FAILED, "agentd needs a library that is missing: %s", name) : NULL;
    *address = '\0';
    const char *source = arrow ? arrow + strlen(" => ") : name;
    if (arrow)
        *arrow = '\0';
    AUTO(char) target = xformat(PROGRAM_DIR "/%s", name);
    if (*source == '/')
        json_object_set_new(files, *name == '/' ? LOADER_PATH : target, json_text(source));
    if (text_after(name, "libc.so"))
        add_converters(files, source);
    return NULL;
}

static Error *add_agentd(json_t *files) {
    AUTO(char) agentd = NULL;
    AUTO(char) search = xformat("LD_LIBRARY_PATH=%s", getenv("LD_LIBRARY_PATH") ?: "");
    AUTO_BUF list = {0};
    Error *err = programs_find_agentd(&agentd)
                     ?: capture_output((char *[]){agentd, NULL},
                                       (char *[]){"LD_TRACE_LOADED_OBJECTS=1", search, NULL}, "", &list);
    json_object_set_new(files, AGENTD_PATH, json_text(agentd));
    for (char *rest = list.data, *line; !err && (line = strsep(&rest, "\n"));)
        err = add_library(files, line);
    return err;
}

/* One that is not static finds its loader and libraries only where this machine has them. */
static Error *add_busybox(json_t *files) {
    add_if_present(files, BUSYBOX_PATH, "/bin/busybox");
    if (!jget(files, BUSYBOX_PATH))
        return NULL;
    AUTO_BUF list = {0};
    Error *err = capture_output((char *[]){"/bin/busybox", "true", NULL},
                                (char *[]){"LD_TRACE_LOADED_OBJECTS=1", NULL}, "", &list);
    for (char *rest = list.data, *word; (word = strsep(&rest, " \t\n"));)
        if (*word == '/')
            add_if_present(files, word, word);
    return err;
}

static Error *list_files(json_t **out) {
    AUTO(json_t) files = json_object();
    add_if_present(files, CA_PATH, "/etc/ssl/certs/ca-certificates.crt");
    add_if_present(files, CA_PATH, "/etc/pki/tls/certs/ca-bundle.crt");
    if (!jget(files, CA_PATH))
        return error_remedy(error_new(ERR_FAILED, "this machine has no CA certificates to give to agents"),
                            "install the package ca-certificates");
    Error *err = add_agentd(files) ?: add_busybox(files);
    if (!err)
        *out = MOVE(files);
    return err;
}

/* agentd is hashed whole. The rest is far larger and comes from packages, so size and time stand for it. */
static Error *name_files(const json_t *files, char **name) {
    AUTO_BUF content = {0};
    Error *err = file_read(jstr(files, AGENTD_PATH), FILE_LIMIT, &content);
    buf_puts(&content, VERSION DAEMON_USER LOOPBACK_DIR COVER_LINKS_DIR);
    EACH_MEMBER(files, target, source) {
        struct stat status;
        if (!text_is(target, AGENTD_PATH) && stat(json_string_value(source), &status) == 0)
            buf_printf(&content, "\n%s %lld %lld", target, (long long)status.st_size,
                       (long long)status.st_mtime);
    }
    if (!err)
        *name = xformat(REPOSITORY ":%.16s", id_hash(content.data, content.length).text);
    return err;
}

Error *image_own_name(char **name) {
    AUTO(json_t) files = NULL;
    return list_files(&files) ?: name_files(files, name);
}

static Error *assemble(const json_t *files, Buf *archive) {
    AUTO(json_t) folders = json_object();
    Tar *tar = tar_begin(archive);
    Error *err = NULL;
    tar_add_parents(tar, LOOPBACK_DIR, folders);
    tar_add_folder(tar, &LOOPBACK_DIR[1], 0700, DAEMON_USER); /* a relay's volume takes its owner from this */
    AUTO(char) links_owner = xformat("%d:0", TOOL_HOST_UID);
    tar_add_folder(tar, &COVER_LINKS_DIR[1], 0700, links_owner);
    tar_add_parents(tar, "/bin/sh", folders);
    tar_add_link(tar, "bin/sh", BUSYBOX_PATH);
    tar_add_link(tar, "bin/busybox", BUSYBOX_PATH);
    EACH_MEMBER(files, target, source) {
        AUTO_BUF content = {0};
        err = err ?: file_read(json_string_value(source), FILE_LIMIT, &content);
        tar_add_parents(tar, target, folders);
        tar_add_file(tar, target + 1, 0755, ROOT_USER, &content);
    }
    tar_end(tar);
    return err;
}

typedef struct {
    Sequence sequence;
    json_t *files;
    char *name;
} Import;

static void import_clear(void *self) {
    Import *import = self;
    json_decref(import->files);
    free(import->name);
}

static Op *look_for_image(void *self) {
    Import *import = self;
    return sequence_check(self, list_files(&import->files) ?: name_files(import->files, &import->name))
               ?: engine_start(ENGINE_FIND, NEXT(self), "/images/%s/json", import->name);
}

static Op *import_image(void *self) {
    Import *import = self;
    if (json_is_object(import->sequence.last))
        return NULL;
    import->sequence.doing = xstrdup("make the agents' image");
    AUTO_BUF archive = {0};
    Error *err = assemble(import->files, &archive);
    if (err)
        return sequence_end(self, err, NULL);
    output_progress("Making the image %s (%s)", import->name, size_text(archive.length).text);
    AUTO(char) label = url_escape("LABEL " LABEL_IMAGE "=agentd");
    AUTO(char) path = xformat("/images/create?fromSrc=-&repo=%s&changes=%s", import->name, label);
    return image_progress_start(&(HttpRequest){.body = &archive, .content_type = "application/x-tar"}, path,
                                NULL, NEXT(self));
}

static Op *give_name(void *self) {
    return sequence_end(self, NULL, json_text(((Import *)self)->name));
}

Op *image_own_start(Then then) {
    static Step *const steps[] = {look_for_image, import_image, give_name, NULL};
    return sequence_run(sequence_new(sizeof(Import), import_clear, then), steps);
}
