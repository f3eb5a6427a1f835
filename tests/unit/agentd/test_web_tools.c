/* What the web tools decide without a network. */
#include "agentd/toolbox/toon.h"
#include "agentd/tools/web/document.h"
#include "agentd/tools/web/markdown.h"
#include "agentd/tools/web/openapi_read.h"
#include "agentd/tools/web/robots.h"
#include "lib/base/file.h"
#include "lib/net/address.h"
#include "tests/unit/unit.h"

static void assert_all(const char *addresses, bool is_public) {
    AUTO(char) copy = xstrdup(addresses);
    for (char *rest = copy, *address; (address = strsep(&rest, " "));)
        if (address_is_public(address) != is_public || address_is_allowed(address, NULL) != is_public)
            fail_msg("%s was misjudged", address);
}

static void special_addresses_are_not_public(void **state) {
    assert_all(
        "0.0.0.0 127.0.0.1 127.255.255.254 10.0.0.0 10.255.255.255 172.16.0.0 172.31.255.255 192.168.1.1 "
        "169.254.169.254 100.64.0.0 100.127.255.255 192.0.0.192 198.18.0.1 224.0.0.1 255.255.255.255 "
        ":: ::1 fe80::1 fe80::1%eth0 fc00::1 fd00:ec2::254 fec0::1 ff02::1 2001:db8::1 2001::1 "
        "::ffff:127.0.0.1 ::ffff:a00:1 ::127.0.0.1 64:ff9b::a9fe:a9fe 64:ff9b:1::1 2002:7f00:1::1 localhost "
        "1.2.3",
        false);
    assert_all(
        "1.0.0.0 9.255.255.255 11.0.0.0 100.63.255.255 100.128.0.0 126.255.255.255 128.0.0.0 169.253.0.1 "
        "172.15.255.255 172.32.0.0 192.167.255.255 192.169.0.0 223.255.255.255 2600::1 2001:200::1 "
        "::ffff:11.0.0.1 64:ff9b::b00:1 2002:b00:1::1",
        true);
}

static void the_opt_in_covers_only_what_it_lists(void **state) {
    AUTO(json_t) listed = json_pack("[s, s, s]", "10.1.0.0/17", "127.0.0.1", "fd00::/8");
    assert_ok(address_check_allowed(listed));
    assert_true(address_is_allowed("10.1.127.255", listed) &&
                address_is_allowed("::ffff:127.0.0.1", listed) && address_is_allowed("fd12::1", listed) &&
                address_is_allowed("192.168.0.1", json_true()));
    assert_false(address_is_allowed("10.1.128.0", listed) || address_is_allowed("127.0.0.2", listed) ||
                 address_is_allowed("::1", listed) || address_is_allowed("127.0.0.1", json_false()));
    for (const char *const *bad =
             (const char *[]){"10.0.0.0/33", "10.0.0.0/", "10.0.0.0/-1", "intranet", NULL};
         *bad; bad++) {
        AUTO(json_t) list = json_pack("[s]", *bad);
        assert_fails(address_check_allowed(list), *bad);
    }
}

static void robots_rules_go_by_group_and_length(void **state) {
    const char *general =
        "\uFEFFUser-Agent: other\r\nUSER-AGENT: *\r\nDisallow: /private # why\r\n"
        "Allow: /private/open\r\nDisallow: /*.pdf$\r\nDisallow: /caf%C3%A9\r\nDisallow:\r\n\r\n"
        "User-agent: third\r\nDisallow: /";
    assert_true(robots_allow(general, "me", "/") && robots_allow(general, "me", "/private/open/a") &&
                robots_allow(general, "me", "/a.pdf?x") && robots_allow("", "me", "/a"));
    assert_false(robots_allow(general, "me", "/private/a") || robots_allow(general, "me", "/x/a.pdf") ||
                 robots_allow(general, "me", "/café/1") || robots_allow(general, "me", "/%70rivate"));
    const char *own = "User-agent: *\nDisallow: /\nUser-agent: Me/1.0\nDisallow: /a\nAllow: /b\nDisallow: /b";
    assert_true(robots_allow(own, "me", "/b") && robots_allow(own, "me", "/c"));
    assert_false(robots_allow(own, "me", "/a") || robots_allow(own, "mean", "/c"));
}

static void assert_renders(const char *html, bool markdown, const char *expected) {
    AUTO(HtmlPage) page = NULL;
    assert_ok(html_parse(html, &page));
    AUTO(char) text = html_render(html_root(page), markdown, "https://a.example/docs/page");
    assert_string_equal(text, expected);
}

static void pages_become_text_or_markdown(void **state) {
    const char *page =
        "<style>p{}</style><script>let a</script><h2> A  &amp; B</h2><p>One <b>two </b><i></i>three"
        "<br><a href='../x y'>four</a> <a href='javascript:a()'>five</a><p hidden>no</p>"
        "<ol start=3><li><p>a</p><ul><li>b</ul><li><code>c</code></ol><pre>x\n  y</pre>"
        "<blockquote>said</blockquote><table><tr><th>k<th>v<tr><td>1<td><p>2</table>"
        "<img alt=pic src=p.png>";
    assert_renders(
        page, true,
        "## A & B\n\nOne **two** three\n[four](https://a.example/x%20y) five\n\n3. a\n\n   - b\n4. `c`\n\n"
        "```\nx\n  y\n```\n\n> said\n\n| k | v |\n| --- | --- |\n| 1 | 2 |\n\n"
        "![pic](https://a.example/docs/p.png)");
    assert_renders(page, false,
                   "A & B\n\nOne two three\nfour five\n\n3. a\n\n   - b\n4. c\n\nx\n  y\n\nsaid\n\n| k | v "
                   "|\n| 1 | 2 |\n\npic");
}

static void no_nesting_of_tags_loses_a_word(void **state) {
    static const char *const tags[] = {
        "a href=x", "b",  "i",  "code", "pre", "ul", "ol",         "li",
        "table",    "tr", "td", "h1",   "p",   "br", "blockquote", "img alt=y src=z",
        "div"};
    uint64_t seed = 9;
    for (int round = 0; round < 2000; round++) {
        AUTO_BUF html = {0};
        size_t words = 0;
        for (int i = 0; i < 14; i++) {
            buf_printf(&html, "<%s%s>", random_below(&seed, 3) ? "" : "/",
                       tags[random_below(&seed, COUNT(tags))]);
            if (random_below(&seed, 3) == 0)
                buf_printf(&html, "w%zu;", words++);
        }
        AUTO(HtmlPage) page = NULL;
        assert_ok(html_parse(html.data, &page));
        AUTO(char) text = html_render(html_root(page), round % 2, "https://a.example/");
        while (words--) {
            AUTO(char) word = xformat("w%zu;", words);
            if (!strstr(text, word))
                fail_msg("%s is lost from %s", word, html.data);
        }
    }
}

static void json_becomes_toon(void **state) {
    AUTO(json_t) text = json_string(
        "{\"rows\": [{\"id\": 1, \"n\": \"a,b\"}, {\"n\": \"7\", \"id\": 2}], \"a b\": {\"c\": null},"
        "\"tags\": [\"x\", true], \"none\": [], \"mixed\": [1, {\"k\": \"v\", \"l\": [2]}, [3]]}");
    AUTO_BUF out = {0};
    assert_true(toon_add(&out, text));
    assert_string_equal(
        out.data, "rows[2]{id,n}:\n  1,\"a,b\"\n  2,\"7\"\n\"a b\":\n  c: null\ntags[2]: x,true\nnone[0]:\n"
                  "mixed[3]:\n  - 1\n  - k: v\n    l[1]: 2\n  - [1]: 3");
    AUTO(json_t) prose = json_string("not JSON");
    assert_false(toon_add(&out, prose));
}

static void add_repeated(Buf *text, const char *format, int count) {
    for (int i = 0; i < count; i++)
        for (const char *at = format; *at; at++)
            *at == '%'   ? buf_printf(text, "%d", i)
            : *at == '^' ? buf_printf(text, "%d", i + 1)
                         : buf_add(text, at, 1);
}

static void a_short_page_cannot_take_memory_without_end(void **state) {
    AUTO_BUF html = {0};
    add_repeated(&html, "<p><b id=%>", 500);
    add_repeated(&html, "<p>x", 2000);
    AUTO(HtmlPage) page = NULL;
    assert_fails(html_parse(html.data, &page), "too tangled");
    buf_clear(&html);
    buf_printf(&html, "<base href=/%05000d/>", 0);
    add_repeated(&html, "<a href=x>y</a>", 5000);
    assert_ok(html_parse(html.data, &page));
    AUTO(char) text = html_render(html_root(page), true, "https://a.example/");
    assert_true(text_after(text, "[y](https://a.example/000") && text_ends_with(text, "left out]"));
}

static void yaml_aliases_and_merges_are_followed(void **state) {
    AUTO(json_t) value = NULL;
    assert_ok(document_parse(
        "\uFEFFa: &a {x: 1, y: '2'}\r\nb: &b {y: 3, z: [~, 1.5]}\r\nc: {x: 0, <<: [*a, *b]}\r\n200: *a",
        &value));
    AUTO(char) text = json_compact(jget(value, "c"));
    assert_string_equal(text, "{\"x\":0,\"y\":\"2\",\"z\":[null,1.5]}");
    assert_true(json_equal(jget(value, "200"), jget(value, "a")));
    assert_fails(document_parse("a: &a [*a]", &value), "needs an anchor");
    assert_fails(document_parse("", &value), "empty");
}

/* The document is `head`, then `repeated` with % and ^ as the count and the next, then `tail`. */
static Error *read_operations(const char *head, const char *repeated, int count, const char *tail,
                              const json_t *params) {
    AUTO_BUF text = {0};
    buf_puts(&text, head);
    add_repeated(&text, repeated, count);
    buf_puts(&text, tail);
    AUTO_FD file = -1;
    assert_ok(file_scratch(NULL, &file));
    assert_int_equal(pwrite(file, text.data, text.length, 0), text.length);
    assert_int_equal(dup2(file, STDIN_FILENO), STDIN_FILENO);
    AUTO(json_t) tools = NULL;
    return openapi_read_method.run(params, &tools);
}

static void a_document_cannot_take_memory_without_end(void **state) {
    const char *counted = "1000000 values or 128 levels", *multiplied = "references written out";
    assert_fails(read_operations("{\"a\": [", "1,", 1000000, "1]}", NULL), counted);
    assert_fails(read_operations("- a\n", "- a\n", 1000000, "", NULL), counted);
    assert_fails(read_operations("", "[", 200, "", NULL), counted);
    assert_fails(read_operations("- &a0 x\n", "- &a^ [*a%]\n", 200, "", NULL), counted);
    AUTO(char) key = xformat("- &a {? x%01000000d : 1}\n", 0);
    assert_fails(read_operations(key, "- {<<: *a}\n", 200, "", NULL), counted);

#define OPERATION "{get: {parameters: [{in: query, name: a, schema: {$ref: '#/big'}}]}}"
    assert_fails(read_operations("openapi: 3\na0: &a0 x\n", "a^: &a^ [*a%, *a%]\n", 60,
                                 "big: {enum: *a60}\npaths: {/a: " OPERATION "}", NULL),
                 multiplied);
    AUTO(char) head = xformat("openapi: 3\nbig: {enum: [x%01000000d]}\nitem: " OPERATION "\npaths:\n", 0);
    assert_fails(read_operations(head, "  /%: {$ref: '#/item'}\n", 100, "", NULL), multiplied);
    AUTO(json_t) chosen = json_pack("{s:[s]}", "only", "get_7");
    assert_ok(read_operations(head, "  /%: {$ref: '#/item'}\n", 100, "", chosen));
}

UNIT_MAIN(TEST(a_document_cannot_take_memory_without_end), TEST(a_short_page_cannot_take_memory_without_end),
          TEST(yaml_aliases_and_merges_are_followed), TEST(special_addresses_are_not_public),
          TEST(the_opt_in_covers_only_what_it_lists), TEST(robots_rules_go_by_group_and_length),
          TEST(pages_become_text_or_markdown), TEST(no_nesting_of_tags_loses_a_word), TEST(json_becomes_toon))
