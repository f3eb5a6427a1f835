#include "lib/base/seal.h"

#include <sodium.h>

enum { NONCE = crypto_secretbox_NONCEBYTES, OVERHEAD = NONCE + crypto_secretbox_MACBYTES };

typedef struct {
    unsigned char bytes[crypto_secretbox_KEYBYTES];
} Key;

static Key key_of(const char *secret) {
    Key key;
    crypto_generichash(key.bytes, sizeof key.bytes, (const unsigned char *)secret, strlen(secret), NULL, 0);
    return key;
}

void seal_json(const json_t *value, const char *secret, Buf *out) {
    AUTO(char) text = json_compact(value);
    size_t length = strlen(text);
    unsigned char *nonce = (unsigned char *)buf_reserve(out, OVERHEAD + length);
    randombytes_buf(nonce, NONCE);
    crypto_secretbox_easy(nonce + NONCE, (unsigned char *)text, length, nonce, key_of(secret).bytes);
    buf_resize(out, out->length + OVERHEAD + length);
}

json_t *unseal_json(Buf *sealed, const char *secret) {
    if (sealed->length < OVERHEAD)
        return NULL;
    unsigned char *nonce = (unsigned char *)sealed->data, *box = nonce + NONCE;
    json_t *value = NULL;
    if (crypto_secretbox_open_easy(box, box, sealed->length - NONCE, nonce, key_of(secret).bytes) == 0)
        error_free(json_parse((char *)box, sealed->length - OVERHEAD, &value));
    return value;
}
