/* A spec that has a `seal` is a cluster's secret, which cannot be rewritten. Later ones are then kept beside
 * the journal, encrypted with that seal: once `down` has deleted the secret, the keys in them are gone too.
 */
#include "agentd/api/spec_file.h"

#include "lib/base/file.h"
#include "lib/base/seal.h"

struct SpecFile {
    char *path;
    char *secret; /* NULL unless it is sealed */
};

/* NULL if there is none, or it is from before this secret. */
static json_t *unseal(const SpecFile *file) {
    AUTO_BUF sealed = {0};
    AUTO(Error) absent = file_read(file->path, 256 * MIB, &sealed);
    return absent ? NULL : unseal_json(&sealed, file->secret);
}

Error *spec_file_open(const Launch *launch, SpecFile **out, Spec **spec) {
    AUTO(json_t) first = NULL;
    Error *err = file_read_json(launch->spec_path, &first);
    if (err)
        return err;
    const char *secret = jstr(first, "seal");
    AUTO(SpecFile) file = xalloc(sizeof *file);
    file->secret = xstrdup(secret);
    file->path = secret ? path_join(launch->state_dir, SPEC_SEALED_NAME) : xstrdup(launch->spec_path);
    AUTO(json_t) later = secret ? unseal(file) : NULL;
    err = spec_read(later ?: first, spec);
    if (!err)
        *out = MOVE(file);
    return err;
}

void spec_file_free(SpecFile *file) {
    if (!file)
        return;
    free(file->path);
    free(file->secret);
    free(file);
}

Error *spec_file_write(const SpecFile *file, const Spec *spec) {
    if (!file->secret)
        return file_write_json(file->path, spec->json, 0600);
    AUTO_BUF sealed = {0};
    seal_json(spec->json, file->secret, &sealed);
    return file_write(file->path, sealed.data, sealed.length, 0600);
}
