#include "agentd/toolbox/roster.h"

#include <ctype.h>

#include "lib/base/id.h"

enum { DEFERRED_LIMIT = 2000, NAME_LIMIT = 64, HASH_LENGTH = 8 };

/* The two dialects' names for one built-in tool or toolset. */
static const char *const tool_twins[][2] = {
    {"shell", "bash"},
    {"list_directory", "list_dir"},
    {"add_memory", "memory_save"},
    {"search_memories", "memory_search"},
    {"get_memories", "memory_recall"},
    {"get_memories", "memory_summary"},
    {"fetch", "web_browse"},
    {"user_prompt", "ask_user"},
};

static bool is_server(const Toolset *toolset) {
    return jstr_is(toolset->config, "type", "mcp");
}

static const char *label_of(const Toolset *toolset) {
    const json_t *config = toolset->config;
    return json_string_value(json_array_get(jget(config, "servers"), 0))
               ?: jstr_or(config, "name", jstr_or(config, "type", "tools"));
}

/* A limit on the count of tools, or a clash of names, falls on the later rank. */
static int rank_of(const Toolset *toolset) {
    return is_server(toolset) ? 2 : !jstr_is(toolset->config, "type", "delegation");
}

static char *legal_name(const char *name) {
    char *legal = xformat("%s%s", isalpha((unsigned char)*name) || *name == '_' ? "" : "_", name);
    for (char *at = legal; *at; at++)
        if (!isalnum((unsigned char)*at) && *at != '-')
            *at = '_';
    return legal;
}

static bool is_legal(const char *name) {
    AUTO(char) legal = legal_name(name);
    return text_is(legal, name) && strlen(name) <= NAME_LIMIT;
}

static void add_twins(json_t *names, const char *name) {
    json_array_append_new(names, json_string(name));
    for (size_t i = 0; i < COUNT(tool_twins); i++)
        for (size_t side = 0; side < 2; side++)
            if (text_is(tool_twins[i][side], name))
                json_array_append_new(names, json_string(tool_twins[i][!side]));
}

static bool is_kept(const Toolset *toolset, const char *name, const char *wanted) {
    const json_t *filter = jget(toolset->config, "tools");
    return !json_array_size(filter) || json_array_has(filter, name) || json_array_has(filter, wanted);
}

static void report_missing(Roster *roster, const Toolset *toolset, json_t *error) {
    json_array_append_new(roster->missing,
                          json_pack("{s:o, s:o}", "toolset", json_text(label_of(toolset)), "error", error));
}

static void add_tools(Roster *roster, Toolset *toolset) {
    size_t dropped = 0;
    EACH_ITEM(toolset->tools, tool) {
        const char *name = jstr_or(tool, "name", "");
        AUTO(char) wanted = xformat("%s%s", jstr_or(toolset->config, "prefix", ""), name);
        if (!is_kept(toolset, name, wanted))
            continue;
        const json_t *defer = jget(toolset->config, "defer");
        bool deferred = json_is_true(defer) || json_array_has(defer, name) || json_array_has(defer, wanted);
        if (deferred ? roster->count - roster->shown == DEFERRED_LIMIT : roster->shown == ROSTER_LIMIT) {
            dropped++;
            continue;
        }
        roster->shown += !deferred;
        roster->entries[roster->count++] = (RosterEntry){
            .toolset = toolset, .tool = json_incref(tool), .wanted = MOVE(wanted), .deferred = deferred};
    }
    if (toolset->failure)
        report_missing(roster, toolset, json_text(toolset->failure->message));
    else if (dropped)
        report_missing(
            roster, toolset,
            json_textf(
                "%zu of its tools are left out, as a model takes at most %d; choose with `tools` or `defer`",
                dropped, ROSTER_LIMIT));
}

static bool claim(Roster *roster, RosterEntry *entry, const char *name) {
    if (!is_legal(name) || jget(roster->index, name))
        return false;
    entry->name = xstrdup(name);
    json_object_set_new(roster->index, name, json_integer(entry - roster->entries));
    return true;
}

/* Made from the tool's own names, so that it is the same after a restart. */
static void claim_another(Roster *roster, RosterEntry *entry, const json_t *contested) {
    const char *label = label_of(entry->toolset);
    bool clashes = jget(contested, entry->wanted) || jget(roster->index, entry->wanted);
    AUTO(char) longer = xformat("%s%s%s", clashes ? label : "", clashes ? "_" : "", entry->wanted);
    AUTO(char) legal = legal_name(longer);
    for (unsigned attempt = 0; !entry->name; attempt++) {
        AUTO(char) origin = xformat("%s %s %u", label, entry->wanted, attempt);
        AUTO(char) hashed =
            xformat("%.*s_%.*s", NAME_LIMIT - HASH_LENGTH - 1, legal, HASH_LENGTH, id_hash_text(origin).text);
        if (!claim(roster, entry, legal))
            claim(roster, entry, hashed);
    }
}

static void give_names(Roster *roster, json_t *contested) {
    RosterEntry *end = roster->entries + roster->count;
    AUTO(json_t) served = json_object();
    for (RosterEntry *entry = roster->entries; entry < end; entry++)
        if (is_server(entry->toolset))
            jset(jget(served, entry->wanted) ? contested : served, entry->wanted, json_true());
    for (RosterEntry *entry = roster->entries; entry < end; entry++)
        if (!is_server(entry->toolset) || !jget(contested, entry->wanted))
            claim(roster, entry, entry->wanted);
    for (RosterEntry *entry = roster->entries; entry < end; entry++)
        if (!entry->name)
            claim_another(roster, entry, contested);
}

/* A name that another tool is offered under must not earn this one a grant. Takes `name`. */
static void add_alias(Subject *subject, json_t *name) {
    json_array_append_new(
        jget(subject->taken, json_string_value(name)) ? subject->loose_names : subject->names, name);
}

static void name_server_tool(RosterEntry *entry) {
    Subject *subject = &entry->subject;
    const char *own = jstr_or(entry->tool, "name", "");
    add_alias(subject, json_text(entry->wanted));
    json_array_append_new(subject->loose_names, json_text(own));
    EACH_ITEM(jget(entry->toolset->config, "servers"), item) {
        const char *server = json_string_value(item) ?: "";
        add_alias(subject, json_textf("mcp:%s:%s", server, own));
        add_alias(subject, json_textf("%s_%s", server, own));
        add_alias(subject, json_textf("%s__%s", server, own));
        json_array_append_new(subject->toolsets, json_textf("mcp:%s", server));
        if (!jget(subject->taken, server))
            json_array_append_new(subject->toolsets, json_text(server));
    }
}

static void name_for_rules(const Roster *roster, RosterEntry *entry) {
    const json_t *config = entry->toolset->config;
    const char *own = jstr_or(entry->tool, "name", "");
    entry->subject = (Subject){json_pack("[s]", entry->name), json_array(), json_array(), roster->index,
                               jget(jget(entry->tool, "parameters"), "properties")};
    add_twins(entry->subject.toolsets,
              jstr_or(config, jstr_is(config, "type", "builtin") ? "name" : "type", ""));
    if (is_server(entry->toolset))
        name_server_tool(entry);
    else
        add_twins(entry->subject.names, own);
    if (text_is(own, "transfer_to_agents_parallel"))
        json_array_append_new(entry->subject.names, json_string("transfer_to_agent"));
    if (text_is(own, "sub_agents_parallel"))
        json_array_append_new(entry->subject.names, json_string("sub_agent"));
}

static json_t *offer_of(RosterEntry *entry, bool describe) {
    json_t *given = jget(entry->tool, "parameters");
    json_t *parameters = json_is_object(given) ? json_copy(given) : json_object();
    json_t *properties =
        json_is_object(jget(given, "properties")) ? json_copy(jget(given, "properties")) : json_object();
    entry->described = describe && !json_object_get(properties, "description");
    if (entry->described)
        json_object_set_new(properties, "description",
                            json_pack("{s:s, s:s}", "type", "string", "description",
                                      "What this call is for, in a few words, for the person watching"));
    json_object_set_new(parameters, "type", json_string("object"));
    json_object_set_new(parameters, "properties", properties);
    const char *description = jstr(entry->tool, "description");
    return json_pack("{s:s, s:s, s:o}", "name", entry->name, "description",
                     text_is_blank(description) ? entry->wanted : description, "parameters", parameters);
}

void roster_build(Roster *roster, Toolset *const *toolsets, size_t count, bool describe, json_t *contested) {
    roster_clear(roster);
    size_t total = 0;
    for (size_t i = 0; i < count; i++)
        total += json_array_size(toolsets[i]->tools);
    *roster = (Roster){.entries = xalloc(MIN(total, ROSTER_LIMIT + DEFERRED_LIMIT) * sizeof(RosterEntry)),
                       .index = json_object(),
                       .offers = json_array(),
                       .deferred = json_object(),
                       .missing = json_array()};
    for (int rank = 0; rank <= 2; rank++)
        for (size_t i = 0; i < count; i++)
            if (rank_of(toolsets[i]) == rank)
                add_tools(roster, toolsets[i]);
    give_names(roster, contested);
    for (RosterEntry *entry = roster->entries; entry < roster->entries + roster->count; entry++) {
        name_for_rules(roster, entry);
        entry->offer = offer_of(entry, describe);
        if (entry->deferred)
            jset(roster->deferred, entry->name, entry->offer);
        else
            json_array_append_new(roster->offers, entry->offer);
    }
}

void roster_clear(Roster *roster) {
    for (size_t i = 0; i < roster->count; i++) {
        RosterEntry *entry = &roster->entries[i];
        json_decref(entry->tool);
        free(entry->wanted);
        free(entry->name);
        json_decref(entry->subject.names);
        json_decref(entry->subject.loose_names);
        json_decref(entry->subject.toolsets);
    }
    free(roster->entries);
    json_decref(roster->index);
    json_decref(roster->offers);
    json_decref(roster->deferred);
    json_decref(roster->missing);
    *roster = (Roster){0};
}

const RosterEntry *roster_find(const Roster *roster, const char *name) {
    return jget(roster->index, name) ? &roster->entries[jint(roster->index, name)] : NULL;
}
