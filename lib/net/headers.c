#include "lib/net/headers.h"

#include <ctype.h>

#define BLANKS " \t"

enum { MAX_DIGITS = 18 };

static char *trimmed(const char *text) {
    text += strspn(text, BLANKS);
    size_t length = strlen(text);
    while (length && strchr(BLANKS, text[length - 1]))
        length--;
    return xstrndup(text, length);
}

void headers_add(Headers *headers, const char *name, const char *value) {
    if (!(headers->count & (headers->count - 1))) /* 0, or a power of two */
        headers->items = xrealloc(headers->items, MAX(2 * headers->count, 1) * sizeof(Header));
    headers->items[headers->count++] = (Header){xstrdup(name), trimmed(value)};
}

void headers_add_line(Headers *headers, const char *line, size_t length) {
    AUTO(char) text = xstrndup(line, length);
    text[strcspn(text, "\r\n")] = '\0';
    if (strspn(text, BLANKS) && headers->count) {
        Header *last = &headers->items[headers->count - 1];
        AUTO(char) joined = xformat("%s %s", last->value, text + strspn(text, BLANKS));
        free(last->value);
        last->value = trimmed(joined);
        return;
    }
    char *value = text;
    const char *name = strsep(&value, ":");
    if (value && http_is_token(name))
        headers_add(headers, name, value);
}

static bool is_named(const Header *header, const char *name) {
    return strcasecmp(header->name, name) == 0;
}

const char *headers_get(const Headers *headers, const char *name) {
    for (size_t i = 0; i < headers->count; i++)
        if (is_named(&headers->items[i], name))
            return headers->items[i].value;
    return NULL;
}

size_t headers_count(const Headers *headers, const char *name) {
    size_t count = 0;
    for (size_t i = 0; i < headers->count; i++)
        count += is_named(&headers->items[i], name);
    return count;
}

static const char *find_token(const char *list, const char *token) {
    size_t length = strlen(token);
    for (; *(list += strspn(list, "," BLANKS)); list += strcspn(list, ","))
        if (strncasecmp(list, token, length) == 0 && strchr(",;" BLANKS, list[length]))
            return list + length;
    return NULL;
}

const char *headers_find_token(const Headers *headers, const char *name, const char *token) {
    const char *found = NULL;
    for (size_t i = 0; i < headers->count && !found; i++)
        if (is_named(&headers->items[i], name))
            found = find_token(headers->items[i].value, token);
    return found;
}

static void remove_listed(Headers *headers, const char *names) {
    size_t kept = 0;
    for (size_t i = 0; i < headers->count; i++) {
        Header header = headers->items[i];
        if (find_token(names, header.name)) {
            free(header.name);
            free(header.value);
        } else {
            headers->items[kept++] = header;
        }
    }
    headers->count = kept;
}

void headers_remove(Headers *headers, const char *name) {
    remove_listed(headers, name);
}

void headers_remove_hop_by_hop(Headers *headers) {
    enum { MAX_LISTED_BYTES = 1024 }; /* which keeps the work in proportion to the head */
    AUTO_BUF names = {0};
    buf_puts(&names, "Connection,Keep-Alive,Proxy-Connection,Proxy-Authorization,Proxy-Authenticate,TE,"
                     "Trailer,Transfer-Encoding,Content-Length,Upgrade");
    for (size_t i = 0; i < headers->count; i++)
        if (is_named(&headers->items[i], "Connection"))
            buf_printf(&names, ",%s", headers->items[i].value);
    buf_resize(&names, MIN(names.length, MAX_LISTED_BYTES));
    remove_listed(headers, names.data);
}

void headers_clear(Headers *headers) {
    for (size_t i = 0; i < headers->count; i++) {
        free(headers->items[i].name);
        free(headers->items[i].value);
    }
    free(headers->items);
    *headers = (Headers){0};
}

bool http_is_token(const char *text) {
    const char *at = text;
    while (*at && (isalnum((unsigned char)*at) || strchr("!#$%&'*+-.^_`|~", *at)))
        at++;
    return at > text && !*at;
}

bool http_read_number(const char **text, int64_t *out) {
    size_t digits = strspn(*text, "0123456789");
    if (!digits || digits > MAX_DIGITS)
        return false;
    *out = strtoll(*text, NULL, 10);
    *text += digits;
    return true;
}

bool headers_content_length(const Headers *headers, int64_t *out) {
    int64_t length = -1;
    for (size_t i = 0; i < headers->count; i++) {
        const char *text = headers->items[i].value;
        int64_t before = length;
        if (is_named(&headers->items[i], "Content-Length") &&
            (!http_read_number(&text, &length) || *text || (before >= 0 && length != before)))
            return false;
    }
    *out = length;
    return true;
}
