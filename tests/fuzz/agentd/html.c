// Dictionary: agentd/tools/web/markdown.c
#include "agentd/tools/web/markdown.h"
#include "tests/fuzz/fuzz.h"

void fuzz(const char *text, size_t length) {
    AUTO(json_t) repaired = json_text(text); /* as it reaches the tool host */
    AUTO(HtmlPage) page = NULL;
    AUTO(Error) err = html_parse(json_string_value(repaired), &page);
    if (err)
        return;
    free(html_render(html_root(page), true, "https://example.com/a/b"));
    free(html_render(html_root(page), false, "https://example.com/a/b"));
}
