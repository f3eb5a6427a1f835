/* Notes that outlast conversations. The `memory` toolset shares its store; Ninetrix's built-in has its own.
 */
#include <unicase.h>

#include "agentd/tools/stores/item_list.h"
#include "lib/base/embed.h"

enum { DAY_LENGTH = sizeof "2000-01-01" - 1 };

EMBED(memory_definitions, "agentd/tools/stores/memory.json");

static ShortText today(void) {
    ShortText day = time_text(clock_unix_ms());
    day.text[DAY_LENGTH] = '\0';
    return day;
}

/* Without differences of case or of how accents are composed. The caller frees the text. */
static char *folded(const char *text) {
    size_t length;
    return (char *)u8_casefold((const uint8_t *)text, strlen(text) + 1, NULL, UNINORM_NFC, NULL, &length)
               ?: xstrdup(text);
}

static bool fits(const json_t *memory, const char *query, const char *category) {
    AUTO(char) words = folded(query);
    AUTO(char) text = folded(jstr_or(memory, "text", ""));
    AUTO(char) label = folded(jstr_or(memory, "category", ""));
    AUTO(char) wanted_label = folded(category);
    for (char *rest = words, *word; (word = strtok_r(rest, " \t\n", &rest));)
        if (!strstr(text, word) && !strstr(label, word))
            return false;
    return !*category || text_is(label, wanted_label);
}

static Error *show(const json_t *memories, const char *query, const char *category, const char *day,
                   Buf *text) {
    AUTO(json_t) shown = json_array();
    EACH_ITEM(memories, memory)
        if ((!day || jstr_is(memory, "day", day)) &&
            ((!*query && !*category) || fits(memory, query, category)))
            json_array_append_new(shown, json_pack("{s:o, s:O*, s:O*, s:O*}", "id",
                                                   json_textf("%lld", (long long)jint(memory, "number")),
                                                   "date", jget(memory, "day"), "category",
                                                   jget(memory, "category"), "memory", jget(memory, "text")));
    if (json_array_size(shown))
        buf_json(text, shown);
    else
        buf_puts(text, "No memories found.");
    return NULL;
}

static Error *report_all(const ToolCall *call, const json_t *memories, Buf *text) {
    return show(memories, jstr_or(call->arguments, "query", ""), jstr_or(call->arguments, "category", ""),
                NULL, text);
}

static Error *report_day(const ToolCall *call, const json_t *memories, Buf *text) {
    const char *day = jstr_or(call->arguments, "date", "");
    if (!*day || text_is(day, "today"))
        return show(memories, "", "", today().text, text);
    if (strlen(day) != DAY_LENGTH || strspn(day, "0123456789-") != DAY_LENGTH || day[4] != '-')
        return error_new(ERR_INVALID, "write the date as YYYY-MM-DD; today is %s", today().text);
    return show(memories, "", "", day, text);
}

static void count_by(json_t *counts, const char *key) {
    json_object_set_new(counts, key, json_integer(jint(counts, key) + 1));
}

static Error *report_counts(const ToolCall *call, const json_t *memories, Buf *text) {
    AUTO(json_t) summary = json_pack("{s:I, s:{}, s:{}}", "memories", (json_int_t)json_array_size(memories),
                                     "by_date", "by_category");
    EACH_ITEM(memories, memory) {
        count_by(jget(summary, "by_date"), jstr_or(memory, "day", ""));
        count_by(jget(summary, "by_category"), jstr_or(memory, "category", ""));
    }
    buf_json(text, summary);
    return NULL;
}

static Error *report_change(const ToolCall *call, const json_t *memories, Buf *text) {
    const json_t *memory = json_array_get(memories, 0);
    if (!memory)
        return error_new(ERR_NOT_FOUND, "there is no memory with the id \"%s\"",
                         jstr_or(call->arguments, "id", ""));
    buf_printf(text, "%s the memory with id %lld", jget(memory, "deleted") ? "Deleted" : "Saved",
               (long long)jint(memory, "number"));
    return NULL;
}

static json_t *request_of(const ToolCall *call) {
    const json_t *arguments = call->arguments;
    const char *name = call->tool->name, *id = jstr(arguments, "id"), *category = jstr(arguments, "category");
    if (text_is(name, "delete_memory"))
        return json_pack("{s:{s:{s:s, s:n, s:n}}}", "change", id, "deleted", call->id, "text", "category");
    if (text_is(name, "update_memory"))
        return json_pack("{s:{s:{s:s, s:s*}}}", "change", id, "text", jstr(arguments, "memory"), "category",
                         category);
    if (!text_is(name, "add_memory") && !text_is(name, "memory_save"))
        return json_object();
    bool builtin = text_is(name, "memory_save");
    if (builtin && !category)
        category = "facts";
    return json_pack("{s:[{s:s, s:s*, s:s}]}", "add", "text", jstr(arguments, builtin ? "content" : "memory"),
                     "category", category, "day", today().text);
}

static Op *call_start(const ToolCall *call, Then then) {
    ToolReport *report = report_all;
    if (call->tool->effect == EFFECT_WRITES)
        report = report_change;
    else if (tool_call_is(call, "memory_recall"))
        report = report_day;
    else if (tool_call_is(call, "memory_summary"))
        report = report_counts;
    Then step = tool_report_then(call, report, then);
    item_list_start(call, "memory", request_of(call), step);
    return step.parent;
}

static void open_toolset(Toolset *toolset) {
    toolset_offer_defined(toolset, memory_definitions, toolset->type->name);
}

static const ToolsetType memory_toolset = {.name = "memory", .open = open_toolset, .call_start = call_start},
                         builtin_memory = {
                             .name = "builtin:memory", .open = open_toolset, .call_start = call_start};
TABLE_ROW(toolset_types, memory_toolset);
TABLE_ROW(toolset_types, builtin_memory);
