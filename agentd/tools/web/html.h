/* Reading web pages. The parser meets hostile input and may be slow, so this runs inside the tool host. */
#pragma once

#include <gumbo.h>

#include "lib/base/base.h"

typedef struct HtmlPage HtmlPage;

/* Keeps pointers into `html`. ERR_TOO_LARGE for a page whose tree would take too much memory. */
MUST_USE Error *html_parse(const char *html, HtmlPage **page);
const GumboNode *html_root(const HtmlPage *page);
void html_free(HtmlPage *page);
DEFINE_AUTO(HtmlPage, html_free)

/* Borrowed, or NULL. */
const char *html_attribute(const GumboNode *node, const char *name);

enum { HTML_DEPTH_LIMIT = 512 };

/* From the daemon: calls a method that parses a page, under a time limit. */
Op *html_call_start(const char *method, const json_t *params, Then then);
