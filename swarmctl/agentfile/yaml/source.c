#include "swarmctl/agentfile/yaml/source.h"

#include <ctype.h>
#include <uniconv.h>

#include "lib/base/file.h"

static void add_lines(Buf *text, const char *bytes, size_t length) {
    char *out = buf_reserve(text, length);
    size_t kept = 0;
    for (size_t at = 0; at < length; at++)
        if (bytes[at] != '\r')
            out[kept++] = bytes[at];
        else if (at + 1 == length || bytes[at + 1] != '\n')
            out[kept++] = '\n';
    buf_resize(text, kept);
}

Error *source_read(const char *path, size_t limit, Buf *text) {
    AUTO_BUF raw = {0};
    Error *err = file_read(path, limit, &raw);
    if (err)
        return err;
    const char *bytes = buf_text(&raw);
    if (!text_after(bytes, "\xFF\xFE") && !text_after(bytes, "\xFE\xFF")) {
        size_t mark = text_after(bytes, "\uFEFF") ? 3 : 0;
        add_lines(text, bytes + mark, raw.length - mark);
        return NULL;
    }
    size_t length = 0;
    AUTO(char) decoded =
        (char *)u8_conv_from_encoding("UTF-16", iconveh_error, bytes, raw.length, NULL, NULL, &length);
    if (!decoded)
        return error_remedy(error_new(ERR_INVALID, "%s is not valid UTF-16", path), "save it as UTF-8");
    add_lines(text, decoded, length);
    return NULL;
}

char *source_trim(const char *text, size_t length) {
    for (; length && isspace((unsigned char)*text); length--)
        text++;
    while (length && isspace((unsigned char)text[length - 1]))
        length--;
    return xstrndup(text, length);
}
