#include "agentd/egress/swap.h"

#include "lib/base/base64.h"

/* Servers keep these, or show them to others, and none of them carries a key. */
static bool is_descriptive(const char *name) {
    static const char *const starts[] = {"Accept",  "Content-", "Forwarded",  "From",
                                         "Host",    "If-",      "Origin",     "Range",
                                         "Referer", "Via",      "User-Agent", "X-Forwarded-"};
    for (size_t i = 0; i < COUNT(starts); i++)
        if (strncasecmp(name, starts[i], strlen(starts[i])) == 0)
            return true;
    return false;
}

static const Credential *credential_at(const char *text, const CredentialList *credentials) {
    EACH_OF(*credentials, credential)
        if (text_after(text, (*credential)->placeholder))
            return *credential;
    return NULL;
}

/* Past this, a header is no honest use of a key, and would only grow. */
enum { MAX_SWAPS = 16 };

typedef struct {
    const CredentialList *credentials;
    CredentialList used; /* once for each use */
    bool used_short_secret;
} Swaps;

/* Appends `text` with secrets in it. Returns whether there are any. */
static bool add_swapped(Swaps *swaps, const char *text, Buf *out) {
    size_t before = swaps->used.count;
    const char *found;
    while (swaps->used.count < MAX_SWAPS && (found = strstr(text, PLACEHOLDER_PREFIX))) {
        const Credential *credential = credential_at(found, swaps->credentials);
        buf_add(out, text, (size_t)(found - text));
        buf_puts(out, credential ? credential->value : PLACEHOLDER_PREFIX);
        text = found + strlen(credential ? credential->placeholder : PLACEHOLDER_PREFIX);
        if (credential) {
            *LIST_ADD(swaps->used) = credential;
            swaps->used_short_secret |= strlen(credential->value) < MASK_SHORTEST_SECRET;
        }
    }
    buf_puts(out, text);
    return swaps->used.count > before;
}

/* Where the base64 starts in "Basic …", or 0. */
static size_t basic_offset(const char *value) {
    static const char scheme[] = "Basic ";
    if (strncasecmp(value, scheme, strlen(scheme)) != 0)
        return 0;
    return strlen(scheme) + strspn(value + strlen(scheme), " ");
}

static void swap_header(Swaps *swaps, Header *header, Mask *mask) {
    size_t offset = basic_offset(header->value);
    AUTO_BUF pair = {0};
    AUTO_BUF swapped = {0};
    bool is_basic = offset && base64_add_decoded(&pair, header->value + offset);
    if (!add_swapped(swaps, is_basic ? buf_text(&pair) : header->value, &swapped))
        return;
    if (swaps->used_short_secret) /* which the mask knows only in the company that it was sent in */
        mask_add_text(mask, swapped.data);
    if (is_basic) {
        buf_resize(&pair, 0);
        buf_add(&pair, header->value, offset);
        base64_add_encoded(&pair, swapped.data, swapped.length);
        mask_add_text(mask, pair.data + offset);
    }
    free(header->value);
    header->value = buf_take(is_basic ? &pair : &swapped);
}

CredentialList swap_placeholders(Headers *headers, const CredentialList *credentials, Mask *mask) {
    Swaps swaps = {.credentials = credentials};
    EACH_OF(*credentials, credential)
        mask_add_secret(mask, (*credential)->value);
    if (credentials->count)
        EACH_OF(*headers, header)
            if (!is_descriptive(header->name))
                swap_header(&swaps, header, mask);
    return swaps.used;
}
