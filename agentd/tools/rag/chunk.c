#include "agentd/tools/rag/chunk.h"

#include <ctype.h>

static bool continues_character(char byte) {
    return ((unsigned char)byte & 0xC0) == 0x80;
}

static bool starts_word(const char *at) {
    return isspace((unsigned char)at[-1]);
}

/* A line that is not indented, after a blank one. */
static bool starts_declaration(const char *at) {
    return at[-1] == '\n' && at[-2] == '\n' && !isspace((unsigned char)*at);
}

/* The last such boundary in the chunk's second half, or 0. */
static size_t last_boundary(const char *text, size_t start, size_t end, bool (*is_boundary)(const char *at)) {
    for (size_t at = end; at > start + (end - start) / 2 + 1; at--)
        if (is_boundary(text + at))
            return at;
    return 0;
}

size_t chunk_end(const char *text, size_t length, size_t start, const Chunking *chunking, size_t *next) {
    bool by_words = chunking->respect_word_boundaries;
    size_t end = start;
    for (int64_t left = MAX(chunking->size, 1); left && end < length; left--)
        while (++end < length && continues_character(text[end]))
            continue;
    if (end == length)
        return *next = length;
    size_t declaration = chunking->code_aware ? last_boundary(text, start, end, starts_declaration) : 0;
    if (declaration)
        return *next = declaration;
    if (by_words)
        end = last_boundary(text, start, end, starts_word) ?: end;
    size_t from = end;
    for (int64_t left = chunking->overlap; left && from > start; left--)
        while (--from > start && continues_character(text[from]))
            continue;
    from = from > start ? from : end;
    *next = from;
    while (by_words && *next < end && !starts_word(text + *next))
        ++*next;
    *next = by_words && !starts_word(text + *next) ? from : *next;
    return end;
}
