#include "agentd/toolbox/toolbox.h"

#include "agentd/toolbox/check_call.h"
#include "agentd/toolbox/configs.h"
#include "agentd/toolbox/guard_report.h"
#include "lib/base/log.h"
#include "lib/base/redact.h"
#include "lib/spec/toolsets.h"

struct Toolbox {
    json_t *settings;
    Toolset **toolsets;
    size_t count;
    /* What follows is derived from the toolsets, and is rebuilt when `made_at` falls behind `changes`. */
    unsigned made_at;
    ToolTable table;
    char *instructions;
    json_t *contested;
    json_t *guard_report; /* made when it is first asked for */
};

typedef struct Waiter {
    Op op;
    const Toolbox *toolbox;
    LIST_ENTRY(Waiter) link;
} Waiter;

static LIST_HEAD(, Waiter) waiters;
static unsigned changes = 1; /* counts the times that any toolset has changed its tools */

static void set_tools(Toolset *toolset, ToolList tools, Error *failure) {
    tool_list_clear(&toolset->tools);
    error_free(toolset->failure);
    toolset->tools = tools;
    toolset->failure = failure;
    toolset->starting = false;
    changes++;
    Waiter *waiter;
    LIST_FOREACH(waiter, &waiters, link)
        if (!op_stopped(&waiter->op) && toolbox_is_ready(waiter->toolbox))
            op_finish(&waiter->op, NULL, NULL);
}

void toolset_offer(Toolset *toolset, ToolList tools) {
    set_tools(toolset, tools, NULL);
}

void toolset_fail(Toolset *toolset, Error *why) {
    set_tools(toolset, (ToolList){0}, why);
}

/* The type of a toolset that cannot be opened. */
static const ToolsetType unusable = {.name = "unusable"};

static Error *read_own_options(Toolset *toolset) {
    const RowTable *table = toolset->type->own_options;
    if (!table)
        return NULL;
    void *options = xalloc(table->size);
    Error *err = rows_read(table, toolset->config, options);
    if (err)
        free(options);
    else
        toolset->own_options = options;
    return err;
}

static Toolset *toolset_open(json_t *config) {
    AUTO(char) kind = toolset_kind(config);
    const ToolsetType *type = &unusable;
    EACH_ROW(ToolsetType, toolset_types, row)
        if (text_is(row->name, kind))
            type = row;
    Toolset *toolset = xalloc(type->size ?: sizeof *toolset);
    *toolset = (Toolset){.type = type,
                         .config = json_incref(config),
                         .options = toolset_options_of(config),
                         .starting = true,
                         .references = 1};
    Error *err = type->open ? error_wrap(read_own_options(toolset), "toolset %s", kind)
                            : error_new(ERR_INVALID, "this agentd has no toolset \"%s\"", kind);
    if (err) {
        log_warn(NULL, "%s", err->message);
        toolset->type = &unusable;
        toolset_fail(toolset, err);
    } else {
        type->open(toolset);
    }
    return toolset;
}

static bool holds(const Toolbox *toolbox, const Toolset *toolset) {
    for (size_t i = 0; i < toolbox->count; i++)
        if (toolbox->toolsets[i] == toolset)
            return true;
    return false;
}

static void add_toolset(Toolbox *toolbox, json_t *config, const Toolbox *previous) {
    Toolset *toolset = NULL;
    for (size_t i = 0; previous && !toolset && i < previous->count; i++)
        if (json_equal(previous->toolsets[i]->config, config) && !holds(toolbox, previous->toolsets[i])) {
            toolset = previous->toolsets[i];
            toolset->references++;
        }
    toolset = toolset ?: toolset_open(config);
    toolbox->toolsets[toolbox->count++] = toolset;
}

Toolbox *toolbox_new(const json_t *spec, Toolbox *previous) {
    AUTO(json_t) configs = toolset_configs(spec);
    Toolbox *toolbox = xalloc(sizeof *toolbox);
    toolbox->settings = json_share(jget(spec, "settings"));
    toolbox->toolsets = xalloc(json_array_size(configs) * sizeof *toolbox->toolsets);
    toolbox->contested = json_object();
    EACH_ITEM(configs, config)
        add_toolset(toolbox, config, previous);
    return toolbox;
}

typedef struct {
    Op op;
    Toolset *toolset;
} Closing;

static void closing_clear(void *self) {
    Toolset *toolset = ((Closing *)self)->toolset;
    if (toolset->own_options)
        rows_clear(toolset->type->own_options, (void *)toolset->own_options);
    free((void *)toolset->own_options);
    json_decref(toolset->config);
    tool_list_clear(&toolset->tools);
    error_free(toolset->failure);
    free(toolset->instruction);
    free(toolset->left_out);
    free(toolset);
}

static void toolset_close(Toolset *toolset, Then then) {
    static const OpType type = {.size = sizeof(Closing), .clear = closing_clear};
    Closing *closing = op_new(&type, then);
    closing->toolset = toolset;
    if (toolset->type->close_start)
        toolset->type->close_start(toolset, THEN(closing, op_forward));
    else
        op_finish(&closing->op, NULL, NULL);
}

Op *toolbox_close_start(Toolbox *toolbox, Then then) {
    Op *all = op_all(false, then);
    Waiter *waiter;
    LIST_FOREACH(waiter, &waiters, link)
        if (waiter->toolbox == toolbox)
            op_cancel(&waiter->op);
    tool_table_clear(&toolbox->table);
    for (size_t i = 0; i < toolbox->count; i++)
        if (--toolbox->toolsets[i]->references == 0)
            toolset_close(toolbox->toolsets[i], op_all_slot(all));
    json_decref(toolbox->settings);
    json_decref(toolbox->contested);
    json_decref(toolbox->guard_report);
    free(toolbox->instructions);
    free(toolbox->toolsets);
    free(toolbox);
    return all;
}

bool toolbox_is_ready(const Toolbox *toolbox) {
    for (size_t i = 0; i < toolbox->count; i++)
        if (toolbox->toolsets[i]->starting)
            return false;
    return true;
}

static void waiter_clear(void *self) {
    LIST_REMOVE((Waiter *)self, link);
}

Op *toolbox_ready_start(Toolbox *toolbox, Then then) {
    static const OpType type = {.size = sizeof(Waiter), .clear = waiter_clear};
    Waiter *waiter = op_new(&type, then);
    waiter->toolbox = toolbox;
    LIST_INSERT_HEAD(&waiters, waiter, link);
    if (toolbox_is_ready(toolbox))
        op_finish(&waiter->op, NULL, NULL);
    return &waiter->op;
}

static void add_instruction(Buf *all, const Toolset *toolset) {
    const char *rest = toolset->options.instruction;
    AUTO_BUF text = {0};
    if (text_is_blank(rest))
        rest = STOCK_INSTRUCTION;
    for (const char *marker; (marker = strstr(rest, STOCK_INSTRUCTION));
         rest = marker + strlen(STOCK_INSTRUCTION))
        buf_printf(&text, "%.*s%s", (int)(marker - rest), rest, toolset->instruction ?: "");
    buf_puts(&text, rest);
    if (!text_is_blank(text.data) && !toolset->failure)
        buf_printf(all, "%s%s", all->length ? "\n\n" : "", text.data);
}

static const ToolTable *current_table(Toolbox *toolbox) {
    if (toolbox->made_at == changes)
        return &toolbox->table;
    toolbox->made_at = changes;
    json_decref(MOVE(toolbox->guard_report));
    tool_table_build(&toolbox->table, toolbox->toolsets, toolbox->count,
                     jbool(toolbox->settings, "add_description_parameter"), toolbox->contested);
    AUTO(json_t) missing = toolbox->table.missing;
    toolbox->table.missing = redact_json(missing);
    Buf instructions = {0};
    for (size_t i = 0; i < toolbox->count; i++)
        add_instruction(&instructions, toolbox->toolsets[i]);
    free(toolbox->instructions);
    toolbox->instructions = buf_take(&instructions);
    return &toolbox->table;
}

static bool is_in_view(const ToolEntry *entry, ToolView view) {
    if (view.only)
        return json_array_has(view.only, entry->name);
    return !entry->deferred || json_array_has(view.added, entry->name);
}

json_t *toolbox_offers(Toolbox *toolbox, ToolView view) {
    const ToolTable *table = current_table(toolbox);
    if (!view.only && !view.added)
        return json_incref(table->offers);
    /* Those added come last and in order, so that a provider's cache of the rest stays good. */
    json_t *offers = view.only ? json_array() : json_copy(table->offers);
    AUTO(json_t) seen = json_object();
    EACH_ITEM(view.only ?: view.added, name) {
        const ToolEntry *entry = tool_table_find(table, json_string_value(name));
        if (entry && (view.only || entry->deferred) && !jget(seen, entry->name) &&
            json_array_size(offers) < MAX_OFFERED_TOOLS) {
            json_array_append(offers, entry->offer);
            jset(seen, entry->name, json_true());
        }
    }
    return offers;
}

json_t *toolbox_lendable(Toolbox *toolbox, ToolView view) {
    static const char kept_types[] = "user_prompt builtin:ask_user background_agents deferred";
    const ToolTable *table = current_table(toolbox);
    json_t *names = json_array();
    for (const ToolEntry *entry = table->entries; entry < table->entries + table->count; entry++) {
        if (is_in_view(entry, view) && entry->tool->effect != EFFECT_DELEGATES &&
            !words_have(kept_types, entry->toolset->type->name))
            json_array_append_new(names, json_string(entry->name));
    }
    return names;
}

const json_t *toolbox_deferred(Toolbox *toolbox) {
    return current_table(toolbox)->deferred;
}

const char *toolbox_instructions(Toolbox *toolbox) {
    current_table(toolbox);
    return toolbox->instructions;
}

const json_t *toolbox_missing(Toolbox *toolbox) {
    return current_table(toolbox)->missing;
}

static Error *unknown_tool(Toolbox *toolbox, ToolView view, const char *name) {
    if (!view.only && jget(toolbox_deferred(toolbox), name))
        return error_new(ERR_NOT_FOUND, "%s is not loaded; call add_tool first", name);
    AUTO(json_t) offers = toolbox_offers(toolbox, view);
    AUTO(json_t) offered = json_array();
    EACH_ITEM(offers, offer)
        json_array_append(offered, jget(offer, "name"));
    AUTO(char) names = text_list(offered);
    return error_new(ERR_NOT_FOUND, "there is no tool \"%.100s\"; %s%s", name,
                     *names ? "the tools are " : "this agent has no tools", names);
}

const json_t *toolbox_guard_report(Toolbox *toolbox) {
    const ToolTable *table = current_table(toolbox);
    if (!toolbox->guard_report)
        toolbox->guard_report = guard_report_new(table, toolbox->toolsets, toolbox->count, toolbox->settings);
    return toolbox->guard_report;
}

bool toolbox_is_transfer(Toolbox *toolbox, const char *name) {
    const ToolEntry *entry = tool_table_find(current_table(toolbox), name);
    return entry && text_is(entry->toolset->options.type, "delegation");
}

Error *toolbox_check(Toolbox *toolbox, ToolView view, const ToolRequest *request, CheckedCall *out) {
    const ToolEntry *entry = tool_table_find(current_table(toolbox), request->name);
    if (!entry || !is_in_view(entry, view))
        return unknown_tool(toolbox, view, request->name);
    return check_call(entry, request, out);
}
