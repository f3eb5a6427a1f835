/* A harness is PART/NAME.c, and its first inputs are in seeds/NAME. The strings in the files that its
 * "Dictionary:" line names are offered to the fuzzer as words. */
#pragma once

#include "lib/base/base.h"

/* Each harness defines this. `text` is also NUL-terminated. */
void fuzz(const char *text, size_t length);

#define REQUIRE(condition) ((condition) ? (void)0 : fuzz_fail(#condition, __FILE__, __LINE__))
__attribute__((noreturn)) void fuzz_fail(const char *condition, const char *file, int line);

/* Requires that `value` can be written and read back, as the journal would. */
void require_storable(const json_t *value);

/* Requires that `parse` gives the same whole as in small pieces. It feeds `piece` bytes at a time, and its
 * caller owns the result. */
typedef json_t *PieceParser(const char *text, size_t length, size_t piece);
void require_any_split(PieceParser *parse, const char *text, size_t length);

/* The input's lines, as an array of repaired strings. The caller owns it. */
json_t *fuzz_lines(const char *text, size_t length);
/* "" past the last. */
const char *fuzz_line(const json_t *lines, size_t index);

/* The path of a file that holds `text`, alone in a folder that is also HOME. */
const char *fuzz_file(const char *text, size_t length);
