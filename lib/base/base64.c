#include "lib/base/base64.h"

#include <sodium.h>
#include <string.h>

void base64_add_encoded(Buf *out, const void *data, size_t length) {
    size_t size = sodium_base64_encoded_len(length, sodium_base64_VARIANT_ORIGINAL);
    sodium_bin2base64(buf_reserve(out, size), size, data, length, sodium_base64_VARIANT_ORIGINAL);
    buf_resize(out, out->length + size - 1);
}

bool base64_add_decoded(Buf *out, const char *text) {
    size_t size = strlen(text), length = 0;
    bool is_valid = sodium_base642bin((unsigned char *)buf_reserve(out, size), size, text, size, "\r\n",
                                      &length, NULL, sodium_base64_VARIANT_ORIGINAL) == 0;
    buf_resize(out, out->length + (is_valid ? length : 0));
    return is_valid;
}
