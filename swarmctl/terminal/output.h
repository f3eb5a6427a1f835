/* The terminal. Results go to stdout and progress to stderr; text of any origin is made printable. */
#pragma once

#include <stdio.h>

#include "lib/base/base.h"

typedef enum { PLAIN, BOLD, DIM, RED, GREEN, YELLOW, BLUE, MAGENTA, CYAN } Style;

/* Text is styled only on a terminal, and never under NO_COLOR. */
bool output_has_colour(FILE *out);
PRINTF(3) void output(FILE *out, Style style, const char *format, ...);
/* A steady colour for an agent. */
Style output_style_of(const char *name);
/* One line on stderr. */
PRINTF(1) void output_progress(const char *format, ...);
/* One document, indented on a terminal. */
void output_json(const json_t *value);
/* One line of a stream. */
void output_json_line(const json_t *value);
/* `rows` is an array of arrays of strings; the first is the heading. */
void output_table(const json_t *rows);
