/* A spec that has a `seal` is a cluster's secret, which cannot be rewritten. Later ones are then kept beside
 * the journal, encrypted with that seal: once `down` has deleted the secret, the keys in them are gone too.
 */
#include "agentd/api/spec_file.h"

#include <sodium.h>

#include "lib/base/file.h"

enum { NONCE = crypto_secretbox_NONCEBYTES, OVERHEAD = NONCE + crypto_secretbox_MACBYTES };

struct SpecFile {
    char *path;
    bool is_sealed;
    unsigned char key[crypto_secretbox_KEYBYTES];
};

/* NULL if there is none, or it is from before this secret. */
static json_t *unseal(const SpecFile *file) {
    AUTO_BUF sealed = {0};
    AUTO(Error) absent = file_read(file->path, 256 * MIB, &sealed);
    if (absent || sealed.length < OVERHEAD)
        return NULL;
    unsigned char *nonce = (unsigned char *)sealed.data, *box = nonce + NONCE;
    json_t *spec = NULL;
    if (crypto_secretbox_open_easy(box, box, sealed.length - NONCE, nonce, file->key) == 0)
        error_free(json_parse((char *)box, sealed.length - OVERHEAD, &spec));
    return spec;
}

Error *spec_file_open(const Launch *launch, SpecFile **out, Spec **spec) {
    AUTO(json_t) first = NULL;
    Error *err = file_read_json(launch->spec_path, &first);
    if (err)
        return err;
    const char *secret = jstr(first, "seal");
    AUTO(SpecFile) file = xalloc(sizeof *file);
    file->is_sealed = secret;
    file->path = secret ? path_join(launch->state_dir, SPEC_SEALED_NAME) : xstrdup(launch->spec_path);
    AUTO(json_t) later = NULL;
    if (secret) {
        crypto_generichash(file->key, sizeof file->key, (const unsigned char *)secret, strlen(secret), NULL,
                           0);
        later = unseal(file);
    }
    err = spec_read(later ?: first, spec);
    if (!err)
        *out = MOVE(file);
    return err;
}

void spec_file_free(SpecFile *file) {
    if (file)
        free(file->path);
    free(file);
}

Error *spec_file_write(const SpecFile *file, const Spec *spec) {
    if (!file->is_sealed)
        return file_write_json(file->path, spec->json, 0600);
    AUTO(char) text = json_compact(spec->json);
    AUTO_BUF sealed = {0};
    size_t length = strlen(text);
    unsigned char *nonce = (unsigned char *)buf_reserve(&sealed, OVERHEAD + length);
    randombytes_buf(nonce, NONCE);
    crypto_secretbox_easy(nonce + NONCE, (unsigned char *)text, length, nonce, file->key);
    return file_write(file->path, nonce, OVERHEAD + length, 0600);
}
