#include <unistr.h>

#include "agentd/tools/rag/chunk.h"
#include "tests/unit/unit.h"

static Chunking chunking_of(size_t size, size_t overlap, bool by_words, bool by_code) {
    return (Chunking){(int64_t)size, (int64_t)overlap, by_words, by_code};
}

static void assert_chunks(const char *text, Chunking chunking, const char *expected) {
    AUTO_BUF all = {0};
    for (size_t start = 0, next; text[start]; start = next) {
        size_t end = chunk_end(text, strlen(text), start, &chunking, &next);
        buf_printf(&all, "%.*s|", (int)(end - start), text + start);
    }
    assert_string_equal(all.data, expected);
}

static void cuts_fall_between_words_and_declarations(void **state) {
    assert_chunks("one two three four", chunking_of(10, 0, false, false), "one two th|ree four|");
    assert_chunks("one two three four", chunking_of(10, 5, true, false), "one two |two three |four|");
    assert_chunks("äöüäöü", chunking_of(4, 1, true, false), "äöüä|äöü|");
    assert_chunks("f() {\n  a\n}\n\ng() { b c d }", chunking_of(20, 5, true, true),
                  "f() {\n  a\n}\n\n|g() { b c d }|");
}

static void chunks_cover_any_text_with_whole_characters(void **state) {
    static const char *const pieces[] = {"a", "word", " ", "\n", "\n\n", "é", "東", "😀"};
    uint64_t seed = 5;
    for (int round = 0; round < 2000; round++) {
        AUTO_BUF text = {0};
        for (size_t count = 1 + random_below(&seed, 80); count--;)
            buf_puts(&text, pieces[random_below(&seed, COUNT(pieces))]);
        size_t size = 1 + random_below(&seed, 30), end = 0;
        Chunking chunking = chunking_of(size, random_below(&seed, size), round & 1, round & 2);
        for (size_t start = 0, next; start < text.length; start = next) {
            const uint8_t *chunk = (const uint8_t *)text.data + start;
            end = chunk_end(text.data, text.length, start, &chunking, &next);
            assert_true(start < next && next <= end);
            assert_null(u8_check(chunk, end - start));
            assert_true(u8_mbsnlen(chunk, end - start) <= size);
        }
        assert_int_equal(end, text.length);
    }
}

UNIT_MAIN(TEST(cuts_fall_between_words_and_declarations), TEST(chunks_cover_any_text_with_whole_characters))
