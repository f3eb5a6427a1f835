/* From a command line to a Target: the swarm's name and runtime, trust, and its next pool. */
#include "swarmctl/swarm/swarm.h"

#include "lib/base/file.h"
#include "lib/base/id.h"
#include "swarmctl/agentfile/agentfile.h"
#include "swarmctl/home/home.h"
#include "swarmctl/swarm/apply.h"
#include "swarmctl/swarm/chosen_models.h"
#include "swarmctl/swarm/names.h"
#include "swarmctl/swarm/plan.h"
#include "swarmctl/swarm/pool.h"
#include "swarmctl/swarm/trust.h"
#include "swarmctl/terminal/output.h"

static json_t *changes_of(const json_t *pool) {
    return json_deep_copy(jget(pool, "changes"))
               ?: json_pack("{s:{}, s:[], s:{}}", "added", "removed", "models");
}

typedef struct {
    const json_t *args;
    char *here; /* where the command was given */
    json_t *project, *options;
    json_t *changes;      /* only for swarm_change(), which also keeps every option */
    json_t *known;        /* every pool; and, once `asked`, the swarms that only a runtime knows */
    bool asked, complete; /* whether the runtimes were asked, and all answered */
    const Runtime *runtime;
    char *name;
    PoolLock *lock;
    json_t *old;
    json_t *model, *loaded_with;
} Up;

static void up_clear(Up *up) {
    json_t *held[] = {up->project, up->options, up->changes, up->known, up->old, up->model, up->loaded_with};
    for (size_t i = 0; i < COUNT(held); i++)
        json_decref(held[i]);
    free(up->name);
    free(up->here);
    pool_unlock(up->lock);
}
#define AUTO_UP __attribute__((cleanup(up_clear))) Up

/* Sets the options, with those that last from `pool`. */
static Error *read_options(Up *up, const json_t *pool) {
    if (!up->here)
        up->here = getcwd(NULL, 0) ?: xstrdup(".");
    json_decref(MOVE(up->options));
    return options_read(up->args, up->here, pool, &up->options);
}

/* The file is read with what `pool` remembers. Called again, it reads again only if that differs. */
static Error *load(Up *up, const json_t *pool) {
    AUTO(json_t) changes = json_incref(up->changes) ?: changes_of(jbool(up->args, "reset") ? NULL : pool);
    AUTO(json_t) options = json_copy(up->options);
    json_object_set(options, "changes", changes);
    json_object_set_new(options, "former_models", plan_former_models(jget(pool, "agents")));
    json_object_set_new(options, "trusted", trust_read(jstr(up->project, "file")));
    if (json_equal(options, up->loaded_with))
        return NULL;
    json_decref(MOVE(up->model));
    json_decref(up->loaded_with);
    up->loaded_with = json_incref(options);
    Error *err = agentfile_load(jstr(up->project, "file"), options, &up->model);
    AUTO(char) kept = pool_describe_changes(changes);
    if (err && !up->changes)
        options_say_kept(up->args, up->options);
    if (err && *kept && !up->changes)
        output_progress("The file was read with these changes: %s. swarmctl up --reset discards them.", kept);
    return err;
}

static Error *adopt_project(Up *up, const json_t *pool) {
    AUTO(char) home = agentfile_home(); /* it may be relative to where we are now */
    setenv("AGENTFILE_HOME", home, true);
    if (chdir(jstr(pool, "folder")) < 0)
        return error_errno("enter %s, the folder of %s", jstr(pool, "folder"), jstr(pool, "swarm"));
    return project_new(jstr(pool, "file"), &up->project);
}

/* With no file here, the swarm that --name means, or the only one running, says which. */
static Error *find_project(Up *up) {
    AUTO(char) file = NULL;
    AUTO(Error) err = agentfile_find(jstr(up->args, "file"), &file);
    if (!err)
        return project_new(file, &up->project);
    AUTO(json_t) pool = NULL;
    AUTO(Error) none = jget(up->args, "file") || !error_is(err, ERR_NOT_FOUND)
                           ? NULL
                           : swarms_select(up->known, up->args, false, &pool);
    if (!pool) {
        err->kind = ERR_INVALID;
        return error_is(none, ERR_INVALID) ? MOVE(none) : MOVE(err);
    }
    up->name = xstrdup(jstr(pool, "swarm"));
    return adopt_project(up, pool);
}

static bool is_ours(const Up *up, const json_t *swarm) {
    return jstr_is(swarm, "owner", jstr(up->project, "owner"));
}

/* This project's swarm that has no name from --name; one that runs, if there is one. */
static const json_t *own_swarm(const Up *up) {
    const json_t *own = NULL;
    EACH_ITEM(up->known, swarm)
        if (is_ours(up, swarm) && !jbool(swarm, "named") && !jbool(swarm, "lost") && !jbool(own, "running"))
            own = swarm;
    return own;
}

static Error *ask_runtimes(Up *up) {
    if (up->asked)
        return NULL;
    up->asked = true;
    return swarms_add_lost(up->known, up->runtime, &up->complete);
}

/* Locks `name` and reads its pool; ERR_CONFLICT if it is another project's. */
static Error *claim(Up *up, const char *name) {
    AUTO(PoolLock) lock = NULL;
    AUTO(json_t) pool = NULL;
    Error *err = swarm_name_check(name);
    if (!err && !jbool(up->args, "dry-run"))
        err = pool_lock(name, &lock);
    err = err ?: pool_read(name, &pool);
    err = err ?: pool ? NULL : ask_runtimes(up);
    if (err)
        return err;
    const json_t *found = swarms_named(up->known, name), *holder = pool
                                                                       ?: jbool(found, "lost") ? found
                                                                                               : NULL;
    if (holder && !is_ours(up, holder))
        return error_remedy(
            error_new(ERR_CONFLICT, "the name %s belongs to the swarm of %s, run in %s", name,
                      jstr_or(holder, "file", "another file"), jstr_or(holder, "folder", "another folder")),
            "choose another with --name, or delete that swarm and its journals: swarmctl down "
            "--volumes --name %s",
            name);
    char *kept = xstrdup(name);
    free(up->name);
    up->name = kept;
    up->lock = MOVE(lock);
    up->old = MOVE(pool);
    return NULL;
}

static Error *claim_name_of_file(Up *up, const json_t *own) {
    AUTO(char) name = swarm_name_of(up->model, up->project);
    AUTO(char) suffixed = swarm_name_suffixed(name, up->project);
    if (jbool(own, "running")) {
        if (!jstr_is(own, "swarm", name) && !jstr_is(own, "swarm", suffixed))
            output_progress("The swarm keeps the name %s while it runs.", jstr(own, "swarm"));
        return claim(up, jstr(own, "swarm"));
    }
    if (jstr(up->model, "name"))
        return claim(up, name);
    Error *err = own ? NULL : ask_runtimes(up);
    if (err || is_ours(up, swarms_named(up->known, suffixed)))
        return err ?: claim(up, suffixed);
    err = claim(up, name);
    if (!error_is(err, ERR_CONFLICT))
        return err;
    output_progress("The name %s belongs to another project, so this swarm is %s.", name, suffixed);
    error_free(err);
    return claim(up, suffixed);
}

static Error *choose_runtime(Up *up, const json_t *before) {
    const char *last = jstr(before, "runtime");
    Error *err = up->runtime
                     ? NULL
                     : runtime_find(jbool(before, "running") ? last : SWARM_DEFAULT_RUNTIME, &up->runtime);
    if (err || !last || text_is(last, up->runtime->name))
        return err;
    if (jbool(before, "running"))
        return error_remedy(error_new(ERR_CONFLICT, "%s is running in the %s runtime", up->name, last),
                            "swarmctl down first");
    output_progress("The earlier runs and threads of %s stay with --runtime %s.", up->name, last);
    return NULL;
}

static json_t *kept_token(const json_t *old, const char *key) {
    AUTO(char) token = jstr(old, key) ? xstrdup(jstr(old, key)) : token_new();
    return json_string(token);
}

static json_t *next_pool(const Up *up) {
    json_t *runtimes = json_deep_copy(jget(up->old, "runtimes")) ?: json_array();
    if (!json_array_has(runtimes, up->runtime->name))
        json_array_append_new(runtimes, json_string(up->runtime->name));
    bool named = up->old ? jbool(up->old, "named") : jget(up->args, "name") != NULL;
    json_t *pool = json_pack("{s:i, s:s, s:b, s:b, s:s, s:o, s:O, s:o, s:o, s:O, s:O}", "format", POOL_FORMAT,
                             "swarm", up->name, "named", named, "running", true, "runtime", up->runtime->name,
                             "runtimes", runtimes, "entry", jget(up->model, "entry"), "token",
                             kept_token(up->old, "token"), "seed", kept_token(up->old, "seed"), "options",
                             up->options, "changes", jget(up->loaded_with, "changes"));
    json_object_update(pool, up->project);
    jset(pool, "tls", json_deep_copy(jget(up->old, "tls")));
    if (!jbool(up->old, "running")) /* issued anew, for the addresses and nodes that there are now */
        json_object_clear(jget(jget(pool, "tls"), "agents"));
    return pool;
}

static Error *converge(Up *up, json_t **out, bool *was_running) {
    const json_t *before = up->old ?: swarms_named(up->known, up->name);
    Error *err = choose_runtime(up, before) ?: load(up, up->old);
    bool is_dry_run = jbool(up->args, "dry-run");
    if (!err && !is_dry_run)
        err = trust_require(up->args, jstr(up->project, "file"), jget(up->model, "grants"));
    if (err)
        return err;
    if (!up->changes)
        options_say_kept(up->args, up->options);
    AUTO(json_t) pool = next_pool(up);
    Target target = {.runtime = up->runtime,
                     .model = up->model,
                     .old = up->old,
                     .pool = pool,
                     .forgets_port = options_forget(up->args, "port"),
                     .had_state = before || !up->complete,
                     .is_dry_run = is_dry_run};
    json_t *outcomes = NULL;
    err = swarm_apply(&target, &outcomes, was_running);
    if (err)
        return err;
    json_object_set_new(pool, "outcomes", outcomes);
    if (is_dry_run)
        jset(pool, "grants", trust_missing(jstr(up->project, "file"), jget(up->model, "grants")));
    *out = MOVE(pool);
    return NULL;
}

static void say_changes(const Up *up) {
    AUTO(char) changes = pool_describe_changes(jget(up->old, "changes"));
    if (*changes && jbool(up->args, "reset"))
        output_progress("Discarded the changes made with `swarmctl agent`: %s.", changes);
    else if (*changes)
        output_progress("Kept on top of the file: %s. swarmctl up --reset discards that.", changes);
}

Error *swarm_up(const json_t *args, json_t **pool, bool *was_running) {
    AUTO_UP up = {.args = args, .known = pool_list(), .name = xstrdup(jstr(args, "name"))};
    Error *err = jget(args, "runtime") ? runtime_find(jstr(args, "runtime"), &up.runtime) : NULL;
    err = err ?: read_options(&up, NULL) ?: find_project(&up);
    if (err)
        return err;
    /* The name comes from the file, and the file is read with the named swarm's changes: start from a guess.
     */
    const json_t *guess = up.name ? swarms_named(up.known, up.name) : own_swarm(&up);
    const json_t *ours = is_ours(&up, guess) ? guess : NULL;
    err = read_options(&up, ours) ?: load(&up, ours);
    if (!err)
        err = up.name ? claim(&up, up.name) : claim_name_of_file(&up, guess);
    /* A file that has renamed its swarm takes the options along. */
    err = err ?: read_options(&up, up.old ?: ours) ?: converge(&up, pool, was_running);
    if (err || jbool(args, "dry-run"))
        return err;
    say_changes(&up);
    return chosen_models_settle(*pool, jbool(args, "reset"), jget(up.options, "models"));
}

Error *swarm_claim(const json_t *args, const char *runtime, json_t **pool, bool *has_state, PoolLock **lock) {
    AUTO_UP up = {.args = args,
                  .known = pool_list(),
                  .name = xstrdup(jstr(args, "name")),
                  .loaded_with = json_pack("{s:o}", "changes", changes_of(NULL))};
    Error *err = runtime_find(runtime, &up.runtime) ?: read_options(&up, NULL) ?: find_project(&up) ?: agentfile_validate(jstr(up.project, "file"), NULL, NULL, &up.model);
    if (!err && !jstr(up.model, "entry"))
        err = error_remedy(error_new(ERR_INVALID, "%s has errors", jstr(up.project, "file")),
                           "swarmctl validate");
    err = err ?: ask_runtimes(&up) ?: up.name ? claim(&up, up.name) : claim_name_of_file(&up, own_swarm(&up));
    /* If the runtime is out of reach, that must show before anything is deleted. */
    err = err ?: AWAIT(NULL, up.runtime->inspect_start(up.name, false, AWAITED)) ?: read_options(&up, up.old);
    if (err)
        return err;
    *has_state = up.old || swarms_named(up.known, up.name);
    *pool = next_pool(&up);
    *lock = MOVE(up.lock);
    return NULL;
}

Error *swarm_change(const json_t *args, SwarmEdit *edit, json_t **pool) {
    AUTO(json_t) found = NULL;
    AUTO_UP up = {.args = args, .asked = true};
    Error *err = swarm_find(args, &found) ?: adopt_project(&up, found) ?: claim(&up, jstr(found, "swarm"));
    if (err || !jbool(up.old, "running"))
        return err ?: error_new(ERR_NOT_FOUND, "the swarm %s has been stopped", up.name);
    up.options = json_incref(jget(up.old, "options")) ?: json_object();
    up.changes = changes_of(up.old);
    bool was_running;
    return edit(args, up.old, up.changes) ?: converge(&up, pool, &was_running);
}

static void print_dry_run(const json_t *pool) {
    static const struct {
        const char *outcome, *words;
    } phrases[] = {{"started", "would be started"},
                   {"replaced", "would be replaced; its runs resume"},
                   {"updated", "would take new settings, with no restart"},
                   {"removed", "would finish its runs, and be removed"},
                   {"unchanged", "unchanged"}};
    output(stdout, PLAIN, "%s (%s runtime); this is a dry run, and nothing was done:\n", jstr(pool, "swarm"),
           jstr(pool, "runtime"));
    EACH_MEMBER(jget(pool, "outcomes"), name, outcome)
        for (size_t i = 0; i < COUNT(phrases); i++)
            if (text_is(json_string_value(outcome), phrases[i].outcome))
                output(stdout, PLAIN, "  %s: %s\n", name, phrases[i].words);
    if (json_array_size(jget(pool, "grants")))
        output(stdout, PLAIN, "It would need your trust, as it:\n");
    trust_print(stdout, jget(pool, "grants"));
}

void swarm_report(const json_t *args, const json_t *pool) {
    if (jbool(args, "dry-run") && !jbool(args, "json")) {
        print_dry_run(pool);
        return;
    }
    AUTO(json_t) agents = json_array();
    bool changed = false;
    EACH_MEMBER(jget(pool, "outcomes"), name, outcome) {
        json_array_append_new(agents, json_pack("{s:s, s:O}", "name", name, "change", outcome));
        changed = changed || !text_is(json_string_value(outcome), "unchanged");
    }
    if (!jbool(args, "json")) {
        output(stdout, PLAIN, "%s is %s at %s\n", jstr(pool, "swarm"), changed ? "up" : "up to date",
               jstr(pool, "url"));
        return;
    }
    AUTO(json_t) report = json_pack("{s:O, s:O, s:O?, s:O, s:O}", "swarm", jget(pool, "swarm"), "runtime",
                                    jget(pool, "runtime"), "url", jget(pool, "url"), "entry",
                                    jget(pool, "entry"), "agents", agents);
    json_object_set(report, "dry_run", jget(args, "dry-run"));
    json_object_set(report, "grants", jget(pool, "grants"));
    output_json(report);
}
