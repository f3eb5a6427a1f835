#include "agentd/tools/web/markdown.h"

#include "agentd/tools/web/web.h"

enum { MARGIN_LIMIT = 40 };
/* Each short link may become a long URL. */
#define OUTPUT_LIMIT (8 * MIB)

/* Space, line breaks and opening marks wait for the next word, so that empty elements leave nothing. */
typedef struct {
    Buf out, margin, marks;
    const char *url;
    bool markdown, space;
    unsigned breaks, depth, verbatim, one_line;
    size_t cells; /* in the table row so far */
    bool first_row;
} Writer;

static void write_node(Writer *writer, const GumboNode *node);

static void want_breaks(Writer *writer, unsigned count) {
    if (writer->one_line)
        writer->space = true;
    else if (!writer->marks.length)
        writer->breaks = MAX(writer->breaks, count);
}

static void flush_breaks(Writer *writer) {
    if (writer->breaks && writer->out.length)
        buf_add(&writer->out, "\n\n", writer->breaks);
    if (writer->breaks || !writer->out.length)
        buf_add(&writer->out, buf_text(&writer->margin), MIN(writer->margin.length, MARGIN_LIMIT));
    else if (writer->space && !strchr(" \n", writer->out.data[writer->out.length - 1]))
        buf_puts(&writer->out, " ");
    writer->breaks = 0;
    writer->space = false;
}

static void write_word(Writer *writer, const char *word, size_t length) {
    flush_breaks(writer);
    buf_puts(&writer->out, buf_text(&writer->marks));
    buf_clear(&writer->marks);
    buf_add(&writer->out, word, length);
}

static void write_mark(Writer *writer, const char *mark) {
    write_word(writer, mark, strlen(mark));
}

static void write_text(Writer *writer, const char *text) {
    static const char blanks[] = " \t\r\n\f";
    if (writer->verbatim) {
        write_mark(writer, text);
        return;
    }
    while (*text) {
        size_t gap = strspn(text, blanks), length = strcspn(text + gap, blanks);
        writer->space = writer->space || gap;
        if (length)
            write_word(writer, text + gap, length);
        text += gap + length;
    }
}

static void write_children(Writer *writer, const GumboNode *node) {
    const GumboVector *children = &node->v.element.children;
    for (unsigned i = 0; i < children->length; i++)
        write_node(writer, children->data[i]);
}

static void write_marked(Writer *writer, const GumboNode *node, const char *before, const char *after) {
    bool marked = writer->markdown && !writer->verbatim;
    size_t waiting = writer->marks.length;
    buf_puts(&writer->marks, marked ? before : "");
    write_children(writer, node);
    if (writer->marks.length)
        buf_resize(&writer->marks, waiting);
    else if (marked)
        buf_puts(&writer->out, after);
}

/* "](URL)", or NULL if there is nowhere to go. The caller frees it. */
static char *link_ending(const Writer *writer, const char *reference) {
    AUTO(char) url = writer->markdown && reference && *reference && *reference != '#'
                         ? web_resolve(writer->url, reference)
                         : NULL;
    return !url ? NULL : xformat(strpbrk(url, "()") ? "](<%s>)" : "](%s)", url);
}

static void write_link(Writer *writer, const GumboNode *node) {
    AUTO(char) ending = link_ending(writer, html_attribute(node, "href"));
    writer->one_line += ending != NULL;
    const char *opening = ending ? "[" : "";
    write_marked(writer, node, opening, ending ?: "");
    writer->one_line -= ending != NULL;
}

static void write_image(Writer *writer, const GumboNode *node) {
    const char *description = html_attribute(node, "alt");
    if (text_is_blank(description))
        return;
    AUTO(char) ending = link_ending(writer, html_attribute(node, "src"));
    buf_puts(&writer->marks, ending ? "![" : "");
    write_text(writer, description);
    buf_puts(&writer->out, ending ?: "");
}

static void write_heading(Writer *writer, const GumboNode *node, int level) {
    AUTO(char) mark = xformat("%.*s ", level, "######");
    want_breaks(writer, 2);
    write_marked(writer, node, mark, "");
    want_breaks(writer, 2);
}

static void write_indented(Writer *writer, const GumboNode *node, const char *margin) {
    size_t length = writer->margin.length;
    buf_puts(&writer->margin, margin);
    write_children(writer, node);
    buf_resize(&writer->margin, length);
}

static void write_list(Writer *writer, const GumboNode *node, bool numbered) {
    const GumboVector *children = &node->v.element.children;
    long number = strtol(html_attribute(node, "start") ?: "1", NULL, 10) % 1000000000;
    want_breaks(writer, writer->margin.length ? 1 : 2);
    for (unsigned i = 0; i < children->length; i++) {
        const GumboNode *item = children->data[i];
        if (item->type != GUMBO_NODE_ELEMENT || item->v.element.tag != GUMBO_TAG_LI) {
            write_node(writer, item);
            continue;
        }
        AUTO(char) bullet = numbered ? xformat("%ld. ", number++) : xstrdup("- ");
        want_breaks(writer, 1);
        flush_breaks(writer);
        buf_puts(&writer->marks, bullet);
        write_indented(writer, item, numbered ? "   " : "  ");
        if (writer->marks.length)
            write_mark(writer, "");
    }
    want_breaks(writer, writer->margin.length ? 1 : 2);
}

static void write_verbatim(Writer *writer, const GumboNode *node) {
    bool fenced = writer->markdown && !writer->verbatim;
    want_breaks(writer, 2);
    write_mark(writer, fenced ? "```\n" : "");
    writer->verbatim++;
    write_children(writer, node);
    writer->verbatim--;
    if (fenced)
        buf_puts(&writer->out, writer->out.data[writer->out.length - 1] == '\n' ? "```" : "\n```");
    want_breaks(writer, 2);
}

static void write_row(Writer *writer, const GumboNode *node) {
    bool ruled = writer->first_row && writer->markdown;
    writer->first_row = false;
    writer->cells = 0;
    want_breaks(writer, 1);
    write_children(writer, node);
    want_breaks(writer, 1);
    for (size_t i = 0; ruled && i < writer->cells; i++)
        write_mark(writer, i ? " --- |" : "| --- |");
    want_breaks(writer, 1);
}

static void write_cell(Writer *writer, const GumboNode *node) {
    if (!writer->cells++)
        write_mark(writer, "|");
    writer->space = true;
    writer->one_line++;
    write_children(writer, node);
    writer->one_line--;
    writer->space = true;
    write_mark(writer, "|");
}

static bool is_among(GumboTag tag, const char *names) {
    char padded[32] = " ";
    strcat(strncat(padded, gumbo_normalized_tagname(tag), sizeof padded - 3), " ");
    return tag != GUMBO_TAG_UNKNOWN && strstr(names, padded);
}

static void write_block(Writer *writer, const GumboNode *node, GumboTag tag) {
    unsigned breaks =
        is_among(tag, " p table blockquote title hr figure dl ")
            ? 2
            : is_among(
                  tag,
                  " div br li dt dd section article main header footer nav aside form caption figcaption "
                  "address summary details fieldset option ");
    writer->first_row = writer->first_row || tag == GUMBO_TAG_TABLE;
    if (breaks)
        want_breaks(writer, breaks);
    write_indented(writer, node, tag == GUMBO_TAG_BLOCKQUOTE && writer->markdown ? "> " : "");
    if (breaks)
        want_breaks(writer, breaks);
}

static void write_element(Writer *writer, const GumboNode *node) {
    GumboTag tag = node->v.element.tag;
    if (is_among(tag, " script style noscript svg iframe canvas ") || html_attribute(node, "hidden"))
        return;
    if (tag >= GUMBO_TAG_H1 && tag <= GUMBO_TAG_H6)
        write_heading(writer, node, (int)(tag - GUMBO_TAG_H1) + 1);
    else if (tag == GUMBO_TAG_A)
        write_link(writer, node);
    else if (tag == GUMBO_TAG_IMG)
        write_image(writer, node);
    else if (tag == GUMBO_TAG_B || tag == GUMBO_TAG_STRONG)
        write_marked(writer, node, "**", "**");
    else if (tag == GUMBO_TAG_I || tag == GUMBO_TAG_EM)
        write_marked(writer, node, "*", "*");
    else if (tag == GUMBO_TAG_CODE)
        write_marked(writer, node, "`", "`");
    else if (tag == GUMBO_TAG_PRE)
        write_verbatim(writer, node);
    else if (tag == GUMBO_TAG_UL || tag == GUMBO_TAG_OL)
        write_list(writer, node, tag == GUMBO_TAG_OL);
    else if (tag == GUMBO_TAG_TR)
        write_row(writer, node);
    else if (tag == GUMBO_TAG_TD || tag == GUMBO_TAG_TH)
        write_cell(writer, node);
    else
        write_block(writer, node, tag);
}

static void write_node(Writer *writer, const GumboNode *node) {
    if (writer->out.length > OUTPUT_LIMIT)
        return;
    if (node->type == GUMBO_NODE_TEXT || node->type == GUMBO_NODE_WHITESPACE ||
        node->type == GUMBO_NODE_CDATA) {
        write_text(writer, node->v.text.text);
    } else if (node->type == GUMBO_NODE_ELEMENT && writer->depth == HTML_DEPTH_LIMIT) {
        write_mark(writer, "[nested too deeply to show]");
    } else if (node->type == GUMBO_NODE_ELEMENT) {
        writer->depth++;
        write_element(writer, node);
        writer->depth--;
    }
}

static const GumboNode *child_tagged(const GumboNode *node, GumboTag tag) {
    for (unsigned i = 0; node && node->type == GUMBO_NODE_ELEMENT && i < node->v.element.children.length;
         i++) {
        const GumboNode *child = node->v.element.children.data[i];
        if (child->type == GUMBO_NODE_ELEMENT && child->v.element.tag == tag)
            return child;
    }
    return NULL;
}

static const char *base_of(const GumboNode *root) {
    const GumboNode *base = child_tagged(child_tagged(root, GUMBO_TAG_HEAD), GUMBO_TAG_BASE);
    return base ? html_attribute(base, "href") : NULL;
}

char *html_render(const GumboNode *node, bool markdown, const char *url) {
    const char *stated_base = base_of(node) ?: url;
    AUTO(char) base = url ? web_resolve(url, stated_base) : NULL;
    Writer writer = {.markdown = markdown, .url = base ?: url};
    write_node(&writer, node);
    if (writer.out.length > OUTPUT_LIMIT)
        buf_puts(&writer.out, "\n[The rest of the page is left out]");
    buf_clear(&writer.margin);
    buf_clear(&writer.marks);
    return buf_take(&writer.out);
}
