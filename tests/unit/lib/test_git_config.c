#include "lib/cover/git_config.h"
#include "tests/unit/unit.h"

static void secrets_are_left_out_and_the_rest_stays(void **state) {
    static const char *const cases[][2] = {
        {"[remote \"o\"]\n\turl = https://me:pw@git.test/a@b\n",
         "[remote \"o\"]\n\turl = https://git.test/a@b\n"},
        {"url=https://ghp_0123456789abcdefghij@git.test", "url=https://git.test"},
        {"url = https://me:p@ss@git.test/a\r\n", "url = https://git.test/a\r\n"},
        {"url = https://me:p\\\nw@git.test/a\n", "url = https://git.test/a\n"},
        {"[url \"https://x:pw@git.test/\"]\ninsteadOf = g:\n",
         "[url \"https://git.test/\"]\ninsteadOf = g:\n"},
        {"[http]\n\tExtraHeader = Authorization: \\\r\n Bearer pw\nb = 1\n", "[http]\n\t\nb = 1\n"},
        {"\xef\xbb\xbf[http \"a]\\\"\"] extraheader=pw", "\xef\xbb\xbf[http \"a]\\\"\"] \n"},
        {"# oauth-token = pw\n", "# \n"},
        {"helper = \"!f() { echo password=pw; }; f\"\n", "\n"},
        {"url = ssh://git@git.test:22/a\nurl = git@git.test:a\nurl = https://me@git.test:8/a\n", NULL},
        {"[branch \"token\"]\naskPass = x\nhelper = store\n# the token is elsewhere\ntoken", NULL},
        {"[", NULL},
        {"", NULL},
    };
    for (size_t i = 0; i < COUNT(cases); i++) {
        AUTO_BUF out = {0};
        assert_int_equal(git_config_redact(cases[i][0], &out), cases[i][1] != NULL);
        assert_string_equal(buf_text(&out), cases[i][1] ?: cases[i][0]);
    }
}

static void what_is_left_of_any_text_has_no_more_to_leave_out(void **state) {
    static const char *const parts[] = {"[", "]",     "\"",       "\n",  "\r\n", " ", "=",
                                        "#", "token", "https://", "a:b", "@",    "/"};
    unsigned seed = 1;
    for (int round = 0; round < 5000; round++) {
        AUTO_BUF text = {0};
        AUTO_BUF once = {0};
        AUTO_BUF twice = {0};
        for (int count = rand_r(&seed) % 12; count--;)
            buf_puts(&text, parts[(size_t)rand_r(&seed) % COUNT(parts)]);
        bool changed = git_config_redact(buf_text(&text), &once);
        assert_int_equal(changed, !text_is(buf_text(&text), buf_text(&once)));
        assert_false(git_config_redact(buf_text(&once), &twice));
    }
}

UNIT_MAIN(TEST(secrets_are_left_out_and_the_rest_stays),
          TEST(what_is_left_of_any_text_has_no_more_to_leave_out))
