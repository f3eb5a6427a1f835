/* Reading web pages. The parser meets hostile input and may be slow, so this runs inside the tool host. */
#pragma once

#include <gumbo.h>

#include "lib/base/base.h"

/* Keeps pointers into `html`. */
GumboOutput *html_parse(const char *html);
void html_free(GumboOutput *page);
DEFINE_AUTO(GumboOutput, html_free)

/* Borrowed, or NULL. */
const char *html_attribute(const GumboNode *node, const char *name);
/* What a reader would see of `node`. Links are made absolute from `url`. The caller frees the text. */
MUST_USE char *html_render(const GumboNode *node, bool markdown, const char *url);

enum { HTML_DEPTH_LIMIT = 512 };

/* From the daemon: calls a method that parses a page, under a time limit. */
Op *html_call_start(const char *method, const json_t *params, Then then);
