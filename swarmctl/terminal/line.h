/* Reads lines at the terminal, with editing. The loop runs meanwhile, so streams and signals are served. */
#pragma once

#include "lib/base/base.h"

/* Whether somebody can be asked: stdin and stderr are both terminals. */
bool line_has_terminal(void);

/* For the top of a program. `history` is the file that keeps earlier lines, or NULL. The caller frees the
 * line, which has no final newline and is NULL at the end of input. Fails with the error that is given to
 * op_interrupt_await(). */
MUST_USE Error *line_read(const char *prompt, const char *history, char **line);
/* Forgets what was typed and has not been read. */
void line_discard_typed(void);
