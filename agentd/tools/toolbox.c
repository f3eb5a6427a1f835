#include "agentd/tools/toolbox.h"

#include "agentd/toolhost/toolhost.h"
#include "agentd/tools/overflow.h"
#include "agentd/tools/roster.h"
#include "lib/base/json_schema.h"
#include "lib/base/log.h"
#include "lib/base/redact.h"
#include "lib/spec/toolsets.h"

struct Toolbox {
    json_t *settings;
    Toolset **toolsets;
    size_t count;
    /* What follows is made again when `changes` has moved on. */
    unsigned made_at;
    Roster roster;
    char *instructions;
    json_t *contested;
};

typedef struct Waiter {
    Op op;
    const Toolbox *toolbox;
    LIST_ENTRY(Waiter) link;
} Waiter;

static const char stock_marker[] = "{ORIGINAL_INSTRUCTIONS}";

static LIST_HEAD(, Waiter) waiters;
static unsigned changes = 1; /* to any toolset */

static void set_tools(Toolset *toolset, json_t *tools, Error *failure) {
    json_decref(toolset->tools);
    error_free(toolset->failure);
    toolset->tools = tools;
    toolset->failure = failure;
    toolset->starting = false;
    toolset->version++;
    changes++;
    Waiter *waiter;
    LIST_FOREACH(waiter, &waiters, link)
        if (!op_stopped(&waiter->op) && toolbox_is_ready(waiter->toolbox))
            op_finish(&waiter->op, NULL, NULL);
}

void toolset_offer(Toolset *toolset, json_t *tools) {
    set_tools(toolset, tools, NULL);
}

void toolset_fail(Toolset *toolset, Error *why) {
    set_tools(toolset, NULL, why);
}

void toolset_offer_defined(Toolset *toolset, const char *definitions, const char *key) {
    AUTO(json_t) all = NULL;
    Error *err = json_parse(definitions, strlen(definitions), &all);
    if (err) {
        toolset_fail(toolset, err);
        return;
    }
    json_t *tools = jget(jget(all, key), "tools");
    EACH_ITEM(tools, tool) {
        if (jget(tool, "parameters"))
            continue;
        json_object_set_new(tool, "parameters",
                            json_pack("{s:s, s:o, s:O*}", "type", "object", "properties",
                                      json_share(jget(tool, "arguments")) ?: json_object(), "required",
                                      jget(tool, "required")));
        json_object_del(tool, "arguments");
        json_object_del(tool, "required");
    }
    free(toolset->instruction);
    toolset->instruction = xstrdup(jstr(jget(all, key), "instruction"));
    toolset_offer(toolset, json_incref(tools));
}

static Toolset *toolset_open(json_t *config) {
    static const ToolsetType unknown = {.name = "unknown"};
    AUTO(char) kind = toolset_kind(config);
    const ToolsetType *type = &unknown;
    EACH_ROW(ToolsetType, toolset_types, row)
        if (text_is(row->name, kind))
            type = row;
    Toolset *toolset = xalloc(type->size ?: sizeof *toolset);
    *toolset = (Toolset){.type = type, .config = json_incref(config), .starting = true, .references = 1};
    if (type->open) {
        type->open(toolset);
    } else {
        log_warn(NULL, "this agentd has no toolset \"%s\"", kind);
        toolset_fail(toolset, error_new(ERR_INVALID, "this agentd has no toolset \"%s\"", kind));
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

static json_t *with_team(const json_t *config, const json_t *spec) {
    static const char *const relations[] = {"collaborators", "sub_agents", "handoffs"};
    json_t *whole = json_copy((json_t *)config), *descriptions = json_object();
    for (size_t i = 0; i < COUNT(relations); i++)
        json_object_set_new(whole, relations[i],
                            json_share(jget(jget(spec, "settings"), relations[i])) ?: json_array());
    EACH_MEMBER(jget(spec, "peers"), name, peer)
        json_object_set_new(descriptions, name, json_string(jstr_or(peer, "description", "")));
    json_object_set_new(whole, "descriptions", descriptions);
    return whole;
}

/* These only say that the agent delegates, which its peers say already. */
static bool describes_delegation(const json_t *config) {
    return jstr_is(config, "type", "transfer_task") || jstr_is(config, "type", "handoff");
}

static json_t *delegation_config(const json_t *spec) {
    AUTO(json_t) delegation = json_pack("{s:s}", "type", "delegation");
    EACH_ITEM(jget(jget(spec, "settings"), "toolsets"), config) {
        if (!describes_delegation(config))
            continue;
        if (jget(config, "model"))
            json_object_set(delegation, "model", jget(config, "model"));
        if (jstr(config, "instruction"))
            json_object_set_new(delegation, "instruction",
                                json_textf("%s\n\n%s", jstr_or(delegation, "instruction", stock_marker),
                                           jstr(config, "instruction")));
    }
    return with_team(delegation, spec);
}

static json_t *configs_of(const json_t *spec) {
    json_t *configs = json_array();
    if (json_object_size(jget(spec, "peers")))
        json_array_append_new(configs, delegation_config(spec));
    EACH_ITEM(jget(jget(spec, "settings"), "toolsets"), config)
        if (jstr_is(config, "type", "background_agents"))
            json_array_append_new(configs, with_team(config, spec));
        else if (!describes_delegation(config))
            json_array_append(configs, config);
    bool defers = false;
    EACH_ITEM(configs, config)
        defers = defers || jget(config, "defer");
    if (defers)
        json_array_insert_new(configs, 0, json_pack("{s:s}", "type", "deferred"));
    if (json_array_size(configs) && !overflow_goes_to_file(spec))
        json_array_append_new(configs, json_pack("{s:s}", "type", "saved_results"));
    return configs;
}

Toolbox *toolbox_new(const json_t *spec, Toolbox *previous) {
    AUTO(json_t) configs = configs_of(spec);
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
    json_decref(toolset->config);
    json_decref(toolset->tools);
    error_free(toolset->failure);
    free(toolset->instruction);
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
    roster_clear(&toolbox->roster);
    for (size_t i = 0; i < toolbox->count; i++)
        if (--toolbox->toolsets[i]->references == 0)
            toolset_close(toolbox->toolsets[i], op_all_slot(all));
    json_decref(toolbox->settings);
    json_decref(toolbox->contested);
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
    const char *rest = jstr(toolset->config, "instruction");
    AUTO_BUF text = {0};
    if (text_is_blank(rest))
        rest = stock_marker;
    for (const char *marker; (marker = strstr(rest, stock_marker)); rest = marker + strlen(stock_marker))
        buf_printf(&text, "%.*s%s", (int)(marker - rest), rest, toolset->instruction ?: "");
    buf_puts(&text, rest);
    if (!text_is_blank(text.data) && !toolset->failure)
        buf_printf(all, "%s%s", all->length ? "\n\n" : "", text.data);
}

static const Roster *current_roster(Toolbox *toolbox) {
    if (toolbox->made_at == changes)
        return &toolbox->roster;
    toolbox->made_at = changes;
    roster_build(&toolbox->roster, toolbox->toolsets, toolbox->count,
                 jbool(toolbox->settings, "add_description_parameter"), toolbox->contested);
    AUTO(json_t) missing = toolbox->roster.missing;
    toolbox->roster.missing = redact_json(missing);
    Buf instructions = {0};
    for (size_t i = 0; i < toolbox->count; i++)
        add_instruction(&instructions, toolbox->toolsets[i]);
    free(toolbox->instructions);
    toolbox->instructions = buf_take(&instructions);
    return &toolbox->roster;
}

static bool is_in_view(const RosterEntry *entry, ToolView view) {
    return view.only ? json_array_has(view.only, entry->name)
                     : !entry->deferred || json_array_has(view.added, entry->name);
}

json_t *toolbox_offers(Toolbox *toolbox, ToolView view) {
    const Roster *roster = current_roster(toolbox);
    if (!view.only && !view.added)
        return json_incref(roster->offers);
    /* Those added come last and in order, so that a provider's cache of the rest stays good. */
    json_t *offers = view.only ? json_array() : json_copy(roster->offers);
    AUTO(json_t) seen = json_object();
    EACH_ITEM(view.only ?: view.added, name) {
        const RosterEntry *entry = roster_find(roster, json_string_value(name));
        if (entry && (view.only || entry->deferred) && !jget(seen, entry->name) &&
            json_array_size(offers) < ROSTER_LIMIT) {
            json_array_append(offers, entry->offer);
            jset(seen, entry->name, json_true());
        }
    }
    return offers;
}

json_t *toolbox_lendable(Toolbox *toolbox, ToolView view) {
    static const char *const own_kinds[] = {"user_prompt", "builtin:ask_user", "background_agents",
                                            "deferred"};
    const Roster *roster = current_roster(toolbox);
    json_t *names = json_array();
    for (const RosterEntry *entry = roster->entries; entry < roster->entries + roster->count; entry++) {
        bool lent = is_in_view(entry, view) && !jstr_is(entry->tool, "effect", "delegates");
        for (size_t i = 0; i < COUNT(own_kinds); i++)
            lent = lent && !text_is(entry->toolset->type->name, own_kinds[i]);
        if (lent)
            json_array_append_new(names, json_string(entry->name));
    }
    return names;
}

const json_t *toolbox_deferred(Toolbox *toolbox) {
    return current_roster(toolbox)->deferred;
}

const char *toolbox_instructions(Toolbox *toolbox) {
    current_roster(toolbox);
    return toolbox->instructions;
}

const json_t *toolbox_missing(Toolbox *toolbox) {
    return current_roster(toolbox)->missing;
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

/* Text that ends early in C would be judged as one thing and used as another. */
static bool holds_nul(const json_t *value) {
    EACH_ITEM(value, item)
        if (holds_nul(item))
            return true;
    EACH_MEMBER(value, key, member)
        if (holds_nul(member))
            return true;
    return json_is_string(value) && strlen(json_string_value(value)) != json_string_length(value);
}

static Error *check_arguments(const RosterEntry *entry, json_t *arguments) {
    const json_t *schema = jget(entry->tool, "parameters");
    if (entry->described)
        json_object_del(arguments, "description");
    if (holds_nul(arguments))
        return error_new(ERR_INVALID, "an argument holds a NUL character");
    Error *err = json_schema_check(schema, arguments);
    if (!err)
        return NULL;
    /* Models often write null for an argument that they mean to leave out. */
    error_free(err);
    AUTO(json_t) given = json_copy(arguments);
    EACH_MEMBER(given, key, value)
        if (json_is_null(value) && !json_array_has(jget(schema, "required"), key))
            json_object_del(arguments, key);
    return json_schema_check(schema, arguments);
}

static Error *denial(const char *name, Verdict verdict) {
    if (verdict.uncertain)
        return error_remedy(
            error_new(ERR_FORBIDDEN,
                      "%s was denied: what this command runs cannot be told from its text, so it "
                      "may break the deny rule \"%s\"",
                      name, verdict.rule),
            "spell out each program and its arguments");
    return error_new(ERR_FORBIDDEN, "%s was denied by the permission rule \"%s\"", name, verdict.rule);
}

static bool needs_approval(const RosterEntry *entry, VerdictKind verdict, bool yolo) {
    if ((jstr_is(entry->tool, "effect", "delegates") && !jget(entry->tool, "asks")) ||
        verdict == VERDICT_ALLOW)
        return false;
    if (verdict == VERDICT_ASK)
        return true;
    if (yolo || jbool(entry->toolset->config, "unasked"))
        return false;
    return jget(entry->tool, "asks") ? jbool(entry->tool, "asks") : !jstr_is(entry->tool, "effect", "reads");
}

void tool_choice_clear(ToolChoice *choice) {
    json_decref(choice->tool);
    json_decref(choice->arguments);
    *choice = (ToolChoice){0};
}

Error *toolbox_choose(Toolbox *toolbox, ToolView view, const char *name, const json_t *arguments, bool yolo,
                      const char *workdir, ToolChoice *out) {
    const Roster *roster = current_roster(toolbox);
    const RosterEntry *entry = roster_find(roster, name);
    if (!entry || !is_in_view(entry, view))
        return unknown_tool(toolbox, view, name);
    AUTO(json_t) checked = json_is_object(arguments) ? json_copy((json_t *)arguments) : json_object();
    Error *err = check_arguments(entry, checked);
    if (err)
        return error_wrap(err, "invalid arguments for %s", name);
    Verdict verdict = permissions_judge(jget(toolbox->settings, "permissions"), &entry->subject, checked,
                                        toolhost_workspace(), workdir);
    if (verdict.kind == VERDICT_DENY)
        return denial(name, verdict);
    *out = (ToolChoice){entry->toolset, json_incref(entry->tool), MOVE(checked),
                        needs_approval(entry, verdict.kind, yolo)};
    return NULL;
}
