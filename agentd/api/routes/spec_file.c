/* A spec that has a `seal` is a cluster's secret, which cannot be rewritten. Later ones are then kept beside
 * the journal, encrypted with that seal: once `down` has deleted the secret, the keys in them are gone too.
 */
#include "agentd/api/routes/spec_file.h"

#include <sodium.h>

#include "lib/base/file.h"
#include "lib/spec/spec.h"

enum { NONCE = crypto_secretbox_NONCEBYTES, OVERHEAD = NONCE + crypto_secretbox_MACBYTES };

static const char *plain_path;
static char *sealed_path;
static unsigned char seal[crypto_secretbox_KEYBYTES];

/* NULL if there is none, or it is from before this secret. */
static json_t *unseal(void) {
    AUTO_BUF sealed = {0};
    AUTO(Error) absent = file_read(sealed_path, 256 * MIB, &sealed);
    if (absent || sealed.length < OVERHEAD)
        return NULL;
    unsigned char *nonce = (unsigned char *)sealed.data, *box = nonce + NONCE;
    json_t *spec = NULL;
    if (crypto_secretbox_open_easy(box, box, sealed.length - NONCE, nonce, seal) == 0)
        error_free(json_parse((char *)box, sealed.length - OVERHEAD, &spec));
    return spec;
}

Error *spec_file_read(const Launch *launch, json_t **spec) {
    AUTO(json_t) first = NULL;
    plain_path = launch->spec_path;
    Error *err = file_read_json(plain_path, &first);
    const char *secret = jstr(first, "seal");
    if (secret) {
        sealed_path = path_join(launch->state_dir, SPEC_SEALED_NAME);
        crypto_generichash(seal, sizeof seal, (const unsigned char *)secret, strlen(secret), NULL, 0);
    }
    AUTO(json_t) latest = (secret ? unseal() : NULL) ?: json_incref(first);
    err = err ?: spec_check(latest);
    if (!err)
        *spec = MOVE(latest);
    return err;
}

Error *spec_file_write(const json_t *spec) {
    if (!sealed_path)
        return file_write_json(plain_path, spec, 0600);
    AUTO(char) text = json_compact(spec);
    AUTO_BUF sealed = {0};
    size_t length = strlen(text);
    unsigned char *nonce = (unsigned char *)buf_reserve(&sealed, OVERHEAD + length);
    randombytes_buf(nonce, NONCE);
    crypto_secretbox_easy(nonce + NONCE, (unsigned char *)text, length, nonce, seal);
    return file_write(sealed_path, nonce, OVERHEAD + length, 0600);
}
