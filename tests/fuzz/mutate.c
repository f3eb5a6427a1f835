/* Changing bytes seldom leaves JSON or YAML well-formed, so every other mutation replaces a whole value. */
#include "lib/base/base.h"

size_t LLVMFuzzerMutate(char *data, size_t size, size_t room);
size_t LLVMFuzzerCustomMutator(char *data, size_t size, size_t room, unsigned seed);

static const char *const odd_values[] = {"null",
                                         "true",
                                         "false",
                                         "0",
                                         "-1",
                                         "0.5",
                                         "1e-320",
                                         "4294967296",
                                         "9223372036854775807",
                                         "-9223372036854775808",
                                         "1.7976931348623157e308",
                                         "\"\"",
                                         "\" \"",
                                         "\"\\u0000\"",
                                         "\"\\ud83d\"",
                                         "\"é😀\"",
                                         "\"%s%n\"",
                                         "[]",
                                         "[null]",
                                         "[[]]",
                                         "[\"\"]",
                                         "[{}]",
                                         "{}",
                                         "{\"\": null}"};

typedef struct {
    size_t start, end;
} Span;

/* The first value that follows a colon or opens a list, from `at` on. */
static Span value_after(const char *data, size_t size, size_t at) {
    while (at < size && data[at] != ':' && data[at] != '[')
        at++;
    at += at < size;
    at += at < size && data[at] == ' ';
    Span span = {at, at};
    bool quoted = false;
    for (int depth = 0; span.end < size && data[span.end] != '\n'; span.end++) {
        char c = data[span.end];
        quoted ^= c == '"' && data[span.end - 1] != '\\';
        if (!quoted && !depth && strchr(",]}", c))
            break;
        depth += quoted ? 0 : (c == '[' || c == '{') - (c == ']' || c == '}');
    }
    return span;
}

size_t LLVMFuzzerCustomMutator(char *data, size_t size, size_t room, unsigned seed) {
    Span old = value_after(data, size, rand_r(&seed) % (size + 1));
    if (old.start == size || rand_r(&seed) % 2)
        return LLVMFuzzerMutate(data, size, room);
    Span other = value_after(data, size, rand_r(&seed) % size);
    AUTO_BUF changed = {0};
    buf_add(&changed, data, old.start);
    if (rand_r(&seed) % 2)
        buf_puts(&changed, odd_values[rand_r(&seed) % COUNT(odd_values)]);
    else
        buf_add(&changed, data + other.start, other.end - other.start);
    buf_add(&changed, data + old.end, size - old.end);
    memcpy(data, changed.data, MIN(changed.length, room));
    return MIN(changed.length, room);
}
