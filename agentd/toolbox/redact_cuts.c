/* The tool host knows no secrets, so a tool that pages or shortens its output may cut one in two, and neither
 * half matches the secret any more. Invariants:
 *
 * - Every tool marks its cuts in one of the ways that cut_mark_at() knows. A new way must be added there.
 * - Between two marks, a piece that begins with the end of a secret, or ends with the start of one, loses
 *   that part. The start of the whole text counts as a cut too, since a page may begin at any offset.
 * - The middle of a very long text is skipped. The model sees it only by reading the saved result, which is
 *   another call, whose result comes through here.
 */
#include "agentd/toolbox/redact_cuts.h"

#include "lib/base/redact.h"

/* Where a tool has left text out, it puts an ellipsis or a note in brackets on a line of its own. */
static size_t cut_mark_at(const char *at) {
    static const char *const marks[] = {"…", "\n[", " here]\n"};
    for (size_t i = 0; i < COUNT(marks); i++)
        if (*at == *marks[i] && text_after(at, marks[i]))
            return strlen(marks[i]);
    return 0;
}

static void add_piece(Buf *out, const char *piece, size_t length, bool ends_at_cut) {
    size_t first = redact_end_after(piece, length);
    size_t last = ends_at_cut ? redact_start_before(piece + first, length - first) : 0;
    buf_puts(out, first ? REDACTED : "");
    buf_add(out, piece + first, length - first - last);
    buf_puts(out, last ? REDACTED : "");
}

void redact_at_cuts(Buf *out, const Buf *text, size_t shown) {
    const char *start = buf_text(text), *piece = start, *end = start + text->length;
    for (const char *at = start; at < end;) {
        if ((size_t)(at - start) > shown && (size_t)(end - at) > shown)
            at = end - shown;
        size_t mark = cut_mark_at(at);
        if (mark) {
            add_piece(out, piece, (size_t)(at - piece), true);
            buf_add(out, at, mark);
            piece = at + mark;
        }
        at += mark ?: 1;
    }
    add_piece(out, piece, text->length - (size_t)(piece - start), false);
}
