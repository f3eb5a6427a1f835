// Dictionary: agentd/tools/web/html.c
#include "agentd/tools/web/html.h"
#include "tests/fuzz/fuzz.h"

void fuzz(const char *text, size_t length) {
    AUTO(json_t) repaired = json_text(text); /* as it reaches the tool host */
    AUTO(GumboOutput) page = html_parse(json_string_value(repaired));
    free(html_render(page->root, true, "https://example.com/a/b"));
    free(html_render(page->root, false, "https://example.com/a/b"));
}
