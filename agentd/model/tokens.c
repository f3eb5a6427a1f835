#include "agentd/model/tokens.h"

enum { UNIT = 16 };

/* Sixteenths of a token for each byte. Prose takes about four bytes a token; many tokenizers give each digit
 * its own. */
static const uint8_t weights[256] = {
    [0 ... 31] = 8,    [' '] = 2,          ['!' ... '/'] = 12, ['0' ... '9'] = 16, [':' ... '@'] = 12,
    ['A' ... 'Z'] = 8, ['[' ... '`'] = 12, ['a' ... 'z'] = 4,  ['{' ... 127] = 12, [128 ... 255] = 6,
};

static int weight(char byte) {
    return weights[(unsigned char)byte];
}

int64_t tokens_in(const char *text, size_t length) {
    int64_t sum = 0;
    for (size_t i = 0; i < length; i++)
        sum += weight(text[i]);
    return (sum + UNIT - 1) / UNIT;
}

json_t *tokens_clip(const json_t *string, int64_t limit) {
    const char *text = json_string_value(string);
    size_t length = json_string_length(string), head = 0, tail = length;
    int64_t left = limit * UNIT;
    while (head < tail && left > limit * UNIT / 4)
        left -= weight(text[head++]);
    while (head < tail && left > 0)
        left -= weight(text[--tail]);
    if (head == tail)
        return json_share(string);
    head = text_cut(text, length, head);
    tail = text_cut(text, length, tail);
    AUTO_BUF cut = {0};
    buf_add(&cut, text, head);
    buf_printf(&cut, "\n[%zu bytes are left out here, to fit the model's context]\n", tail - head);
    buf_add(&cut, text + tail, length - tail);
    return json_textn(cut.data, cut.length);
}
