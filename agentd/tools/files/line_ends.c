#include "agentd/tools/files/line_ends.h"

typedef struct {
    Span text;
    const char *end; /* "" if the text stops within the line */
} Line;

char line_separator(Span text) {
    return text.length && !memchr(text.data, '\n', text.length) && memchr(text.data, '\r', text.length)
               ? '\r'
               : '\n';
}

size_t lines_count(Span text, char separator) {
    size_t count = 0;
    const char *end = text.data + text.length;
    for (const char *at = text.data; (at = memchr(at, separator, (size_t)(end - at))); at++)
        count++;
    return count;
}

static Line take_first_line(Span *rest, char separator) {
    size_t length = 0;
    while (length < rest->length && rest->data[length] != '\n' && rest->data[length] != separator)
        length++;
    Line line = {{rest->data, length}, ""};
    if (length < rest->length && rest->data[length] == '\r') {
        line.end = length + 1 < rest->length && rest->data[length + 1] == '\n' ? "\r\n" : "\r";
    } else if (length < rest->length) {
        bool has_cr = length && rest->data[length - 1] == '\r';
        line.text.length -= has_cr;
        line.end = has_cr ? "\r\n" : "\n";
    }
    size_t taken = line.text.length + strlen(line.end);
    *rest = (Span){rest->data + taken, rest->length - taken};
    return line;
}

static void add_with_ends(Buf *out, Span text, char separator, const char *end) {
    while (text.length) {
        Line line = take_first_line(&text, separator);
        buf_add(out, line.text.data, line.text.length);
        buf_puts(out, *line.end ? end : "");
    }
}

void line_ends_add_as_lf(Buf *out, Span text, char separator) {
    add_with_ends(out, text, separator, "\n");
}

const char *line_end_near(Span text, size_t at, char separator) {
    const char *end =
        memchr(text.data + at, separator, text.length - at) ?: memrchr(text.data, separator, at);
    if (!end)
        return NULL;
    if (separator == '\r')
        return "\r";
    return end > text.data && end[-1] == '\r' ? "\r\n" : "\n";
}

static bool has_other_ends(Span text, const char *usual) {
    while (text.length) {
        Line line = take_first_line(&text, '\n');
        if (*line.end && !text_is(line.end, usual))
            return true;
    }
    return false;
}

/* The caller frees the lines. */
static Line *split_lines(Span text, size_t *count) {
    Line *lines = xalloc((lines_count(text, '\n') + 1) * sizeof *lines);
    for (*count = 0; text.length;)
        lines[(*count)++] = take_first_line(&text, '\n');
    return lines;
}

static bool are_same(const Line *a, const Line *b) {
    return a->text.length == b->text.length && memcmp(a->text.data, b->text.data, a->text.length) == 0;
}

/* The first line from `from` on that is like `line`, or `to`. Looking only a short way keeps the work linear.
 */
static size_t find_line(const Line *lines, size_t from, size_t to, const Line *line) {
    enum { LOOK_AHEAD = 200 };
    for (size_t i = from; i < MIN(to, from + LOOK_AHEAD); i++)
        if (are_same(&lines[i], line))
            return i;
    return to;
}

/* Lines are paired from the end as far as they agree, and before that each with the next old one like it. A
 * blank line is like too many others to be looked for. */
static void add_like_mixed(Buf *out, Span text, Span old, const char *usual) {
    size_t count, old_count;
    Line *lines = split_lines(text, &count), *old_lines = split_lines(old, &old_count);
    size_t head = 0, tail = count, old_tail = old_count;
    while (head < MIN(count, old_count) && are_same(&lines[head], &old_lines[head]))
        head++;
    for (; MIN(tail, old_tail) > head && are_same(&lines[tail - 1], &old_lines[old_tail - 1]); tail--)
        old_tail--;
    for (size_t i = 0, next = 0; i < count; i++) {
        if (i == tail)
            next = old_tail;
        size_t to = i < tail ? old_tail : old_count;
        if (!lines[i].text.length)
            to = MIN(to, next + 1);
        size_t paired = count == old_count ? i : find_line(old_lines, next, to, &lines[i]);
        if (paired < to || count == old_count) {
            usual = *old_lines[paired].end ? old_lines[paired].end : usual;
            next = paired + 1;
        }
        buf_add(out, lines[i].text.data, lines[i].text.length);
        buf_puts(out, *lines[i].end ? usual : "");
    }
    free(lines);
    free(old_lines);
}

void line_ends_add_like(Buf *out, Span text, Span old, const char *usual) {
    if (!usual)
        buf_add(out, text.data, text.length);
    else if (has_other_ends(old, usual))
        add_like_mixed(out, text, old, usual);
    else
        add_with_ends(out, text, text_is(usual, "\r") ? '\r' : '\n', usual);
}

void line_ends_add_like_file(Buf *out, Span text, Span old) {
    line_ends_add_like(out, text, old, old.length ? line_end_near(old, 0, line_separator(old)) : NULL);
}
