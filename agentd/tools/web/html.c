#include "agentd/tools/web/html.h"

#include <setjmp.h>

#include "agentd/toolhost/toolhost.h"

enum { PARSE_TIMEOUT_MS = 10000 };
/* Each paragraph gets a copy of every tag that was left open, so a few kilobytes can ask for gigabytes. */
#define TREE_LIMIT (128 * MIB)

typedef struct Block {
    LIST_ENTRY(Block) link;
    size_t size;
    max_align_t data[];
} Block;

/* Gumbo cannot be told to stop, so we jump out of it, and keep a list of what it holds. */
struct HtmlPage {
    GumboOutput *output;
    LIST_HEAD(, Block) blocks;
    size_t used;
    jmp_buf escape;
};

static void *allocate(void *self, size_t size) {
    HtmlPage *page = self;
    size += sizeof(Block);
    if ((page->used += size) > TREE_LIMIT)
        longjmp(page->escape, 1);
    Block *block = xmalloc(size);
    block->size = size;
    LIST_INSERT_HEAD(&page->blocks, block, link);
    return block->data;
}

static void release(void *self, void *data) {
    if (!data)
        return;
    Block *block = (Block *)((char *)data - offsetof(Block, data));
    ((HtmlPage *)self)->used -= block->size;
    LIST_REMOVE(block, link);
    free(block);
}

static void build_tree(HtmlPage *page, const char *html) {
    GumboOptions options = kGumboDefaultOptions;
    options.allocator = allocate;
    options.deallocator = release;
    options.userdata = page;
    options.max_errors = 0;
    if (!setjmp(page->escape))
        page->output = gumbo_parse_with_options(&options, html, strlen(html));
}

Error *html_parse(const char *html, HtmlPage **out) {
    AUTO(HtmlPage) page = xalloc(sizeof *page);
    build_tree(page, text_after(html, "\uFEFF") ?: html);
    if (!page->output)
        return error_new(ERR_TOO_LARGE, "the page is too tangled to read within %s of memory",
                         size_text(TREE_LIMIT).text);
    *out = MOVE(page);
    return NULL;
}

const GumboNode *html_root(const HtmlPage *page) {
    return page->output->root;
}

void html_free(HtmlPage *page) {
    for (Block *block = LIST_FIRST(&page->blocks), *next; block; block = next) {
        next = LIST_NEXT(block, link);
        free(block);
    }
    free(page);
}

const char *html_attribute(const GumboNode *node, const char *name) {
    const GumboAttribute *found =
        node->type == GUMBO_NODE_ELEMENT ? gumbo_get_attribute(&node->v.element.attributes, name) : NULL;
    return found ? found->value : NULL;
}

Op *html_call_start(const char *method, const json_t *params, Then then) {
    return op_limit(toolhost_call_start(method, params, then), PARSE_TIMEOUT_MS,
                    error_new(ERR_TIMEOUT, "the page is too tangled to read within %s",
                              duration_text(PARSE_TIMEOUT_MS).text));
}
