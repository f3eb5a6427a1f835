#include "agentd/model/written_call.h"

#include <ctype.h>

enum { NAME_WITHIN_BYTES = 200 };

#define BLANKS " \t\r\n"

/* What chat templates put before a call. A server that does not parse it passes it on as text. */
static const char *const openers[] = {
    "<tool_call>",           "<tool_use>",          "<function=",   "<function_call>", "<function_calls>",
    "<invoke name=",         "<minimax:tool_call>", "[TOOL_CALLS]", "<|python_tag|>",  "<|tool_call",
    "<|channel|>commentary", "<｜tool▁call",        "<｜DSML｜",
};

static const char *offered(const ToolOffers *tools, const char *name, size_t length) {
    const ToolOffer *offer = tool_offers_find(tools, name, length);
    return offer ? offer->name : NULL;
}

static size_t word_length(const char *text) {
    size_t length = 0;
    while (isalnum((unsigned char)text[length]) || text[length] == '_' || text[length] == '-')
        length++;
    return length;
}

static const char *tool_named_soon(const char *text, const ToolOffers *tools) {
    const char *end = text + strnlen(text, NAME_WITHIN_BYTES), *name = NULL;
    for (size_t length; text < end && !name; text += MAX(length, 1)) {
        length = word_length(text);
        name = offered(tools, text, length);
    }
    return name;
}

static const char *tool_after_opener(const char *text, const ToolOffers *tools) {
    for (size_t i = 0; i < COUNT(openers); i++)
        if (text_after(text, openers[i]))
            return tool_named_soon(text + strlen(openers[i]), tools);
    return NULL;
}

/* A template's markup, where a line or a sentence starts, and outside of code. */
static const char *find_markup(const char *text, const ToolOffers *tools) {
    bool in_block = false, in_span = false;
    for (const char *at = text; *at; at++) {
        bool starts_line = at == text || at[-1] == '\n';
        if (starts_line && (text_after(at, "```") || text_after(at, "~~~")))
            in_block = !in_block;
        in_span = (in_span && !starts_line) != (*at == '`');
        if (in_block || in_span || (*at != '<' && *at != '['))
            continue;
        bool starts_sentence = starts_line || strchr(".!", at[at[-1] == ' ' && at - 1 > text ? -2 : -1]);
        const char *name = starts_sentence ? tool_after_opener(at, tools) : NULL;
        if (name)
            return name;
    }
    return NULL;
}

/* {"name": "read_file", "arguments": {…}} and its variants. With a description, it is a tool's definition. */
static const char *find_json(const char *text, size_t length, const ToolOffers *tools) {
    AUTO(json_t) value = NULL;
    error_free(json_parse(text, length, &value));
    const json_t *call = jget(value, "tool_calls") ?: value;
    call = json_array_get(call, 0) ?: call;
    call = jget(call, "function") ?: call;
    const char *name = jstr_or(call, "name", "");
    bool has_arguments = jget(call, "arguments") || jget(call, "parameters") || jget(call, "input");
    return has_arguments && !jget(call, "description") ? offered(tools, name, strlen(name)) : NULL;
}

/* read_file(path="a"), as Llama and Gemma write it. */
static const char *find_python(const char *text, size_t length, const ToolOffers *tools) {
    bool listed = *text == '[';
    const char *name = text + listed, *after = name + word_length(name);
    bool is_call =
        *after == '(' && after[1 + word_length(after + 1)] == '=' && text[length - 1] == (listed ? ']' : ')');
    return is_call ? offered(tools, name, (size_t)(after - name)) : NULL;
}

const char *written_call_find(const char *text, const ToolOffers *tools, bool is_json) {
    text += strspn(text, BLANKS);
    size_t length = strlen(text);
    while (length && strchr(BLANKS, text[length - 1]))
        length--;
    /* A model that means a call stops after it; one that explains a call ends with a sentence. */
    if (!length || !strchr(">}])`", text[length - 1]))
        return NULL;
    if (text[length - 1] == '`') { /* only a code block that is the whole reply */
        const char *body = text_after(text, "```") ? strchr(text, '\n') : NULL;
        const char *end = body ? strstr(body, "\n```") : NULL;
        bool is_whole = end && end + strlen("\n```") == text + length;
        return is_whole && !is_json ? find_json(body, (size_t)(end - body), tools) : NULL;
    }
    const char *name = find_markup(text, tools) ?: find_python(text, length, tools);
    return name || is_json ? name : find_json(text, length, tools);
}
