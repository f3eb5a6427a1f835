/* A web page as Markdown or plain text. */
#pragma once

#include "agentd/tools/web/html.h"

/* What a reader would see of `node`. Links are made absolute from `url`. The caller frees the text. */
MUST_USE char *html_render(const GumboNode *node, bool markdown, const char *url);
