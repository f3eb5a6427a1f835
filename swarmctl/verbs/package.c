/* `agent export` and `agent import`. */
#include "swarmctl/package/package.h"
#include "lib/base/file.h"
#include "swarmctl/agentfile/agentfile.h"
#include "swarmctl/client/client.h"
#include "swarmctl/client/download.h"
#include "swarmctl/swarm/trust.h"
#include "swarmctl/terminal/output.h"

enum { SHOWN_BYTES = 400 };

typedef struct {
    const json_t *args;
    char *file;
    json_t *options, *tasks;
} Source;

/* A running swarm has changes and Tasks of its own; otherwise the file is all there is. */
static Error *find_source(Source *source) {
    AUTO_CLIENT client = {0};
    AUTO(Error) none = client_open(&client, source->args);
    if (none)
        return jget(source->args, "name") ? MOVE(none)
                                          : agentfile_find(jstr(source->args, "file"), &source->file);
    source->file = xstrdup(client.pool->file);
    source->options = options_for_loader(&client.pool->options, client.pool->changes);
    jset(source->options, "workdir", json_text(client.pool->folder));
    return client_call(&client, NULL, NULL, &source->tasks, "/tasks");
}

static Error *write_package(int fd, void *user) {
    const Source *source = user;
    return package_write(source->file, source->options, verb_operand(source->args, 0),
                         jget(source->tasks, "tasks"), fd);
}

static Error *export_agent(const json_t *args) {
    Source source = {.args = args};
    AUTO(char) path = xstrdup(jstr(args, "output")) ?: xformat("%s.zip", verb_operand(args, 0));
    Error *err = find_source(&source) ?: download_write(path, write_package, &source);
    free(source.file);
    json_decref(source.options);
    json_decref(source.tasks);
    AUTO(json_t) report = json_pack("{s:o, s:o, s:i}", "agent", json_text(verb_operand(args, 0)), "path",
                                    json_text(path), "format", PACKAGE_FORMAT);
    if (!err && jbool(args, "json"))
        output_json(report);
    else if (!err)
        output(stdout, PLAIN, "%s\n", path);
    return err;
}

static void show_part(const char *label, const json_t *value) {
    AUTO(char) text = json_is_string(value) ? xstrdup(json_string_value(value)) : json_compact(value);
    AUTO_BUF line = {0};
    text_add_excerpt(&line, label, SHOWN_BYTES);
    buf_puts(&line, ": ");
    text_add_excerpt(&line, text, SHOWN_BYTES);
    output_progress("  %s", line.data);
}

static void show_package(const json_t *manifest) {
    output_progress("The package holds:");
    show_part("agent", jget(manifest, "name"));
    EACH_MEMBER(jget(manifest, "agent"), key, value)
        show_part(key, value);
    EACH_MEMBER(jget(manifest, "tasks"), name, task) {
        AUTO(char) label = xformat("Task %s", name);
        show_part(label, task);
    }
}

/* Lists what the package asks for, and the grants that the swarm would gain with these `changes`. */
static Error *ask_consent(const json_t *args, const Pool *pool, const json_t *changes) {
    AUTO(json_t) requests = package_requests(jget(args, "manifest"));
    AUTO(json_t) options = options_for_loader(&pool->options, changes);
    jset(options, "reviews_network", json_true());
    AUTO(json_t) verdict = NULL;
    Error *err = agentfile_validate(pool->file, options, NULL, &verdict);
    if (err)
        return err;
    EACH_ITEM(jget(jget(verdict, "wider_networks"), jstr(args, "as")), excess)
        json_array_append_new(
            requests, json_textf("agent.network: wider than the swarm's, by %s", json_string_value(excess)));
    if (!json_array_size(requests)) {
        output_progress("It asks for no host mounts, no host variables and no wider network.");
        return NULL;
    }
    AUTO(json_t) grants = trust_missing(pool->file, jget(verdict, "grants"));
    output_progress("Beyond its own container, it asks for:");
    EACH_ITEM(requests, request)
        output(stderr, YELLOW, "  %s\n", json_string_value(request));
    if (json_array_size(grants))
        output_progress("With it, the swarm:");
    trust_print(stderr, grants);
    /* AGENTFILE_TRUST speaks for the user's own file, and not for each package that comes along. */
    AUTO(Error) refusal =
        trust_ask(args, pool->file, grants, jbool(args, "allow-host") || jbool(args, "trust"));
    if (!error_is(refusal, ERR_FORBIDDEN))
        return MOVE(refusal);
    return error_remedy(
        error_new(ERR_FORBIDDEN, "the package was not imported: it asks for more than its own container"),
        "if you trust it with what is listed above, add --allow-host");
}

static Error *add_package(const json_t *args, const Pool *pool, json_t *changes) {
    const char *name = jstr(args, "as");
    const PoolAgent *present = pool_agent(pool, name);
    bool is_taken = (present && !present->retiring) || json_array_has(jget(changes, "removed"), name);
    if (is_taken && !jget(jget(jget(changes, "added"), name), "package"))
        return error_remedy(
            error_new(ERR_CONFLICT, "%s has an agent %s that was not imported", pool->swarm, name),
            "choose another name with --as");
    json_t *added = NULL;
    Error *err = package_install(jget(args, "manifest"), name, pool->entry, &added);
    json_t *agent = jget(added, "agent");
    if (!jget(agent, "model") && !jget(jget(agent, "runtime"), "model"))
        jset(agent, "model", json_text(pool_entry_model(pool)));
    jset(jget(changes, "added"), name, added);
    jset(jget(changes, "models"), name, json_text(jstr(args, "model")));
    return err ?: ask_consent(args, pool, changes);
}

static Error *import_agent(const json_t *given) {
    AUTO(json_t) args = json_copy((json_t *)given);
    AUTO(Pool) pool = NULL;
    AUTO_UP_RESULT changed = {0};
    json_t *manifest = NULL;
    Error *err = swarm_find(args, &pool) ?: package_open(verb_operand(args, 0), pool->swarm, &manifest);
    if (err)
        return err;
    jset(args, "manifest", manifest);
    jset(args, "as", json_text(jstr(args, "as") ?: jstr(manifest, "name")));
    show_package(manifest);
    err = swarm_change(args, add_package, &changed);
    if (!err)
        swarm_report(args, &changed);
    else if (err->kind == ERR_FORBIDDEN || err->kind == ERR_INVALID || err->kind == ERR_CONFLICT)
        error_free(
            dir_remove(jstr(manifest, "dir"))); /* after any other error, the pool may name this folder */
    return err;
}

static const Flag export_flags[] = {
    {"output", 'o', "ZIP", "Where to write it (default: AGENT.zip)", false},
    {0},
};

static const Verb export_verb = {
    .name = "agent export",
    .operands = "AGENT",
    .min_operands = 1,
    .max_operands = 1,
    .help = "Write an agent's settings, Skills and Tasks as a package",
    .details = "A package never holds a secret.",
    .group = GROUP_SWARM,
    .flags = {export_flags},
    .run = export_agent,
};
TABLE_ROW(verbs, export_verb);

static const Flag import_flags[] = {
    {"as", 0, "AGENT", "Its name in this swarm (default: the package's)", false},
    {"model", 0, "PROVIDER/MODEL", "Use this model in place of the package's", false},
    {"allow-host", 0, NULL, "Grant the host mounts, variables and other access that it asks for", false},
    {"trust", 0, NULL, "Another name for --allow-host", false},
    {0},
};

static const Verb import_verb = {
    .name = "agent import",
    .operands = "ZIP|DIR",
    .min_operands = 1,
    .max_operands = 1,
    .help = "Add a package to the running swarm as a sub-agent, or update it",
    .details =
        "It shows what the package asks for. Anything beyond the agent's own container needs your word.",
    .group = GROUP_SWARM,
    .flags = {import_flags},
    .run = import_agent,
};
TABLE_ROW(verbs, import_verb);
