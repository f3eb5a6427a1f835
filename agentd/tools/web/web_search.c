/* Ninetrix's `web_search`, which reads DuckDuckGo's plain HTML results. */
#include <curl/curl.h>

#include "agentd/toolhost/toolhost.h"
#include "agentd/tools/web/markdown.h"
#include "agentd/tools/web/web.h"
#include "lib/base/embed.h"
#include "lib/base/sequence.h"
#include "lib/net/url.h"

enum { DEFAULT_RESULTS = 5 };

EMBED(web_search_definitions, "agentd/tools/web/web_search.json");

static bool has_class(const GumboNode *node, const char *name) {
    const char *classes = html_attribute(node, "class") ?: "";
    for (const char *at = classes; (at = strstr(at, name)); at++)
        if ((at == classes || at[-1] == ' ') && strchr(" ", at[strlen(name)]))
            return true;
    return false;
}

/* Results link through the engine, with the real address in `uddg`. */
static json_t *destination(const char *link) {
    const char *wrapped = strstr(link, "uddg=");
    if (!wrapped)
        return json_text(link);
    wrapped += strlen("uddg=");
    char *url = curl_easy_unescape(NULL, wrapped, (int)strcspn(wrapped, "&"), NULL);
    json_t *text = json_text(url ?: "");
    curl_free(url);
    return text;
}

static void find_results(const GumboNode *node, unsigned depth, json_t *results) {
    if (node->type != GUMBO_NODE_ELEMENT || depth > HTML_DEPTH_LIMIT || has_class(node, "result--ad"))
        return;
    bool is_title = has_class(node, "result__a");
    AUTO(char) text = is_title || has_class(node, "result__snippet") ? html_render(node, false, NULL) : NULL;
    if (is_title)
        json_array_append_new(results, json_pack("{s:o, s:o}", "title", json_text(text), "url",
                                                 destination(html_attribute(node, "href") ?: "")));
    else if (text)
        json_object_set_new(json_array_get(results, json_array_size(results) - 1), "snippet",
                            json_text(text));
    for (unsigned i = 0; !text && i < node->v.element.children.length; i++)
        find_results(node->v.element.children.data[i], depth + 1, results);
}

static Error *read_results(const json_t *params, json_t **result) {
    AUTO(HtmlPage) page = NULL;
    Error *err = html_parse(jstr(params, "text"), &page);
    if (!err)
        find_results(html_root(page), 0, *result = json_array());
    return err;
}

static const HostMethod results_method = {"web.results", read_results};
TABLE_ROW(host_methods, results_method);

static Error *report(const ToolCall *call, const json_t *results, Buf *text) {
    EACH_ITEM(results, result)
        if ((int64_t)result_index < jint_or(call->arguments, "max_results", DEFAULT_RESULTS))
            buf_printf(text, "%zu. %s\n   %s\n   %s\n", result_index + 1, jstr_or(result, "title", ""),
                       jstr_or(result, "url", ""), jstr_or(result, "snippet", ""));
    if (!text->length)
        buf_puts(text, "No results found");
    return NULL;
}

typedef struct {
    Sequence sequence;
    const ToolCall *call;
} Search;

static Op *ask_engine(void *self) {
    const ToolCall *call = ((Search *)self)->call;
    const char *engine = web_options(call->toolset)->base_url ?: "https://html.duckduckgo.com/html/";
    AUTO(char) query = url_escape(jstr(call->arguments, "query"));
    AUTO(char) url = xformat("%s?q=%s", engine, query);
    WebRequest request = {.url = url, .is_given = web_options(call->toolset)->base_url};
    return web_call_start(call, &request, NEXT_ANYWAY(self));
}

static Op *read_page(void *self) {
    Sequence *sequence = self;
    Error *err = MOVE(sequence->failure);
    long long status = jint(sequence->last, "status");
    if (!err && status != 200) /* 202 is its test for robots, not an empty answer */
        err = error_new(ERR_UNAVAILABLE, "HTTP %lld; it may be limiting searches", status);
    if (err)
        return sequence_end(self, error_wrap(err, "ask the search engine"), NULL);
    return html_call_start(results_method.name, sequence->last, NEXT(self));
}

static Op *call_start(const ToolCall *call, Then then) {
    static Step *const steps[] = {ask_engine, read_page, NULL};
    Then step = tool_report_then(call, report, then);
    Search *search = sequence_new(sizeof *search, NULL, step);
    search->call = call;
    sequence_run(search, steps);
    return step.parent;
}

static void open_toolset(Toolset *toolset) {
    web_open_toolset(toolset, web_search_definitions);
}

static const ToolsetType web_search = {.name = "builtin:web_search",
                                       .open = open_toolset,
                                       .call_start = call_start,
                                       .own_options = &web_options_table};
TABLE_ROW(toolset_types, web_search);
