/* Turns what a program writes for a terminal into plain text: no escape sequences, and of a line that is
 * drawn again and again, as a progress bar is, only the last frame. Any split of the input gives the same
 * text. Removing an escape can join the halves of a secret, so redact what comes out, not what goes in. */
#pragma once

#include "lib/base/base.h"

enum { SCREEN_ROWS = 64 };

/* A zeroed Screen is empty. */
typedef struct {
    Buf rows[SCREEN_ROWS]; /* a ring of the latest lines, which the program may still redraw */
    size_t top, last, row; /* numbers of lines: the first and last that are held, and the cursor's */
    size_t column;         /* in bytes */
    enum { SCREEN_TEXT, SCREEN_ESCAPE, SCREEN_ESCAPE_MORE, SCREEN_CSI, SCREEN_STRING } state;
    size_t parameter; /* of the control sequence that is being read */
} Screen;

/* Appends to `settled` the text that can no longer change. */
void screen_add(Screen *screen, const char *data, size_t length, Buf *settled);
/* Settles the lines above the cursor, for a reader that cannot wait. */
void screen_settle(Screen *screen, Buf *settled);
/* Appends the text that has not settled, as it stands. */
void screen_print(const Screen *screen, Buf *out);
void screen_clear(Screen *screen);
