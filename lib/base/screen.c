#include "lib/base/screen.h"

/* A line longer than ROW_BYTES is not a progress bar, so it is passed on in pieces. */
enum { ROW_BYTES = 16 * 1024, ESC = 0x1B, SHIFT_OUT = 0x0E, SHIFT_IN = 0x0F };

static Buf *row_at(Screen *screen, size_t number) {
    return &screen->rows[number % SCREEN_ROWS];
}

static void erase_from(Buf *row, size_t column) {
    if (column < row->length)
        buf_resize(row, column);
}

static void settle_top(Screen *screen, Buf *settled) {
    Buf *row = row_at(screen, screen->top++);
    buf_add(settled, buf_text(row), row->length);
    buf_add(settled, "\n", 1);
    erase_from(row, 0);
}

void screen_settle(Screen *screen, Buf *settled) {
    while (screen->top < screen->row)
        settle_top(screen, settled);
}

/* Text ends the line where it ends: a frame never shows the remains of a longer one. */
static void put_text(Screen *screen, const char *text, size_t length, Buf *settled) {
    Buf *row = row_at(screen, screen->row);
    erase_from(row, screen->column);
    for (size_t taken; length; text += taken, length -= taken) {
        if (row->length == ROW_BYTES) {
            screen_settle(screen, settled);
            buf_add(settled, row->data, row->length);
            erase_from(row, 0);
        }
        buf_add(row, text, taken = MIN(length, ROW_BYTES - row->length));
    }
    screen->column = row->length;
}

static void new_line(Screen *screen, Buf *settled) {
    if (screen->row + 1 - screen->top == SCREEN_ROWS)
        settle_top(screen, settled);
    screen->row++;
    screen->last = MAX(screen->last, screen->row);
    screen->column = 0;
}

static void move_left(Screen *screen, size_t characters) {
    const Buf *row = row_at(screen, screen->row);
    for (; characters && screen->column; characters--)
        screen->column = text_cut(row->data, row->length, screen->column - 1);
}

static void move_to_row(Screen *screen, size_t number, bool to_start) {
    screen->row = number;
    screen->column = to_start || !screen->column ? 0 : row_at(screen, number)->length;
}

/* Sequences that colour text, or that address the whole screen, do nothing. */
static void obey_sequence(Screen *screen, char final) {
    size_t count = MAX(screen->parameter, 1);
    if (final == 'A' || final == 'F') {
        move_to_row(screen, screen->row - MIN(count, screen->row - screen->top), final == 'F');
    } else if (final == 'B' || final == 'E') {
        move_to_row(screen, MIN(screen->row + count, screen->last), final == 'E');
    } else if (final == 'D') {
        move_left(screen, count);
    } else if (final == 'G' && count == 1) {
        screen->column = 0;
    } else if (final == 'K') {
        screen->column = screen->parameter ? 0 : screen->column;
        erase_from(row_at(screen, screen->row), screen->column);
    } else if (final == 'J' && !screen->parameter) {
        erase_from(row_at(screen, screen->row), screen->column);
        while (screen->last > screen->row)
            erase_from(row_at(screen, screen->last--), 0);
    }
}

/* False if the byte cannot belong to the sequence, which then ends. None goes past the end of its line, so a
 * stray ESC loses little. */
static bool read_escape(Screen *screen, unsigned char byte) {
    int state = screen->state;
    screen->state = SCREEN_TEXT;
    if (state == SCREEN_STRING) {
        if (byte == '\n' || byte == ESC)
            return false;
        screen->state = byte == '\a' ? SCREEN_TEXT : SCREEN_STRING;
    } else if (byte < ' ' || byte > '~') {
        return false;
    } else if (state == SCREEN_CSI && byte >= '@') {
        obey_sequence(screen, (char)byte);
    } else if (state == SCREEN_CSI) {
        screen->state = SCREEN_CSI;
        if (byte >= '0' && byte <= '9')
            screen->parameter = MIN(screen->parameter * 10 + byte - '0', ROW_BYTES);
    } else if (byte < '0') {
        screen->state = SCREEN_ESCAPE_MORE;
    } else if (state == SCREEN_ESCAPE && byte == '[') {
        screen->state = SCREEN_CSI;
        screen->parameter = 0;
    } else if (state == SCREEN_ESCAPE && strchr("]PX^_", byte)) {
        screen->state = SCREEN_STRING;
    }
    return true;
}

/* Other control characters stay, as programs use them to separate fields. */
static bool is_text(unsigned char byte) {
    enum {
        FOR_TERMINALS = 1 << '\0' | 1 << '\a' | 1 << '\b' | 1 << '\n' | 1 << '\r' | 1 << SHIFT_OUT |
                        1 << SHIFT_IN | 1 << ESC
    };
    return byte >= ' ' || !(FOR_TERMINALS >> byte & 1);
}

static void obey_control(Screen *screen, char byte, Buf *settled) {
    if (byte == '\n')
        new_line(screen, settled);
    else if (byte == '\r')
        screen->column = 0;
    else if (byte == '\b')
        move_left(screen, 1);
    else if (byte == ESC)
        screen->state = SCREEN_ESCAPE;
    else if (byte == '\0') /* it would end a C string */
        put_text(screen, " ", 1, settled);
}

void screen_add(Screen *screen, const char *data, size_t length, Buf *settled) {
    for (size_t at = 0, next; at < length; at = next) {
        next = at + 1;
        if (screen->state != SCREEN_TEXT && read_escape(screen, (unsigned char)data[at]))
            continue;
        if (!is_text((unsigned char)data[at])) {
            obey_control(screen, data[at], settled);
            continue;
        }
        while (next < length && is_text((unsigned char)data[next]))
            next++;
        put_text(screen, data + at, next - at, settled);
    }
}

void screen_print(const Screen *screen, Buf *out) {
    for (size_t number = screen->top; number <= screen->last; number++) {
        const Buf *row = &screen->rows[number % SCREEN_ROWS];
        buf_add(out, buf_text(row), row->length);
        buf_puts(out, number < screen->last ? "\n" : "");
    }
}

void screen_clear(Screen *screen) {
    for (size_t i = 0; i < SCREEN_ROWS; i++)
        buf_clear(&screen->rows[i]);
    *screen = (Screen){0};
}
