#include "lib/base/screen.h"
#include "tests/unit/unit.h"

static char *drawn(const char *text, size_t length, size_t piece) {
    Screen screen = {0};
    Buf out = {0};
    for (size_t at = 0; at < length; at += piece)
        screen_add(&screen, text + at, MIN(piece, length - at), &out);
    screen_print(&screen, &out);
    screen_clear(&screen);
    return buf_take(&out);
}

static void only_the_last_frame_stays(void **state) {
    static const char *const cases[][2] = {
        {"10% of it\r100%\r\nok\r", "100%\nok"},
        {"\33[1;31mred\33[m\33[K \33(Bplain\a", "red plain"},
        {"\33]8;;http://a\33\\link\33]8;;\a.", "link."},
        {"\33]never ended\nnext\33\n", "\nnext\n"},
        {"wait |\b/\b€\bdone", "wait done"},
        {"50%\33[1000D99%\33[2K\33[1Gend", "end"},
        {"a 1\nb 1\n\33[2Aa 2\nb 2\nend", "a 2\nb 2\nend"},
        {"kept\na\nb\n\33[2F\33[Jc\n", "kept\nc\n"},
        {"\router 0\n\rinner 0\33[A\n\rinner 9\33[A\router 9", "outer 9\ninner 9"},
        {"a\tb\37c\33[9A\33[9B\n", "a\tb\37c\n"},
    };
    for (size_t i = 0; i < COUNT(cases); i++)
        for (size_t piece = 1; piece <= strlen(cases[i][0]); piece++) {
            AUTO(char) text = drawn(cases[i][0], strlen(cases[i][0]), piece);
            assert_string_equal(text, cases[i][1]);
        }
}

static void plain_text_is_unchanged(void **state) {
    uint64_t seed = 1;
    AUTO_BUF text = {0};
    for (int line = 0; line < 500; line++)
        buf_printf(&text, "%*d\n", (int)random_below(&seed, line % 50 ? 80 : 60000), line);
    AUTO(char) same = drawn(text.data, text.length, 4093);
    assert_string_equal(same, text.data);
}

static void any_split_gives_the_same_text(void **state) {
    static const char *const words[] = {"\33", "[", "\33[", "A",  "B",  "D",  "J", "K",
                                        "]",   "9", "\r",   "\n", "\n", "\b", "€", "\x80"};
    uint64_t seed = 2;
    for (int round = 0; round < 200; round++) {
        AUTO_BUF text = {0};
        while (text.length < 2000)
            buf_puts(&text, words[random_below(&seed, COUNT(words))]);
        AUTO(char) whole = drawn(text.data, text.length, text.length);
        AUTO(char) split = drawn(text.data, text.length, 1 + random_below(&seed, 5));
        assert_string_equal(whole, split);
        assert_null(strpbrk(whole, "\33\r\b"));
    }
}

UNIT_MAIN(TEST(only_the_last_frame_stays), TEST(plain_text_is_unchanged), TEST(any_split_gives_the_same_text))
