#include "lib/base/id.h"

#include <sodium.h>
#include <string.h>
#include <time.h>

#include "lib/base/alloc.h"

enum { ID_BYTES = 16, TIME_BYTES = 6, TOKEN_BYTES = 32, NS_PER_MS = 1000000 };

static Id id_of(const unsigned char *bytes) {
    Id id;
    sodium_bin2hex(id.text, sizeof id.text, bytes, ID_BYTES);
    return id;
}

Id id_new(void) {
    unsigned char bytes[ID_BYTES];
    struct timespec clock;
    clock_gettime(CLOCK_REALTIME, &clock);
    uint64_t now = (uint64_t)clock.tv_sec * 1000 + (uint64_t)clock.tv_nsec / NS_PER_MS;
    for (int i = 0; i < TIME_BYTES; i++)
        bytes[i] = (unsigned char)(now >> (8 * (TIME_BYTES - 1 - i)));
    /* The fraction of the millisecond keeps its runs and audit entries, which are listed by id, in order. */
    bytes[TIME_BYTES] = (unsigned char)(clock.tv_nsec % NS_PER_MS * 256 / NS_PER_MS);
    randombytes_buf(bytes + TIME_BYTES + 1, ID_BYTES - TIME_BYTES - 1);
    return id_of(bytes);
}

int64_t id_time_ms(const char *text) {
    char digits[13] = {0};
    memcpy(digits, text, strnlen(text, sizeof digits - 1));
    return strtoll(digits, NULL, 16);
}

Id id_hash(const void *data, size_t length) {
    unsigned char bytes[ID_BYTES];
    crypto_generichash(bytes, sizeof bytes, data, length, NULL, 0);
    return id_of(bytes);
}

Id id_hash_text(const char *text) {
    return id_hash(text, strlen(text));
}

bool id_is_valid(const char *text) {
    return text && strspn(text, "0123456789abcdef") == sizeof(Id) - 1 && !text[sizeof(Id) - 1];
}

char *token_new(void) {
    unsigned char bytes[TOKEN_BYTES];
    randombytes_buf(bytes, sizeof bytes);
    size_t size = 2 * sizeof bytes + 1;
    return sodium_bin2hex(xalloc(size), size, bytes, sizeof bytes);
}

__attribute__((constructor)) static void choose_fastest_hash(void) {
    if (sodium_init() < 0)
        abort();
}
