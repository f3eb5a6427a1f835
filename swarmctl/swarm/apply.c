/* The order of the steps is what keeps every call good:
 *   1. running agents admit their new callers, and the front door learns of the new agents;
 *   2. new and replaced agents start, and become ready. A failure up to here is undone;
 *   3. every agent takes its new spec, which still admits its former callers;
 *   4. agents that have left the file finish their runs, and go;
 *   5. former callers with no run in progress are shut out. */
#include "swarmctl/swarm/apply.h"

#include <fcntl.h>

#include "lib/base/file.h"
#include "lib/net/url.h"
#include "swarmctl/swarm/health.h"
#include "swarmctl/swarm/journals.h"
#include "swarmctl/swarm/plan.h"
#include "swarmctl/swarm/pool.h"
#include "swarmctl/swarm/skills.h"
#include "swarmctl/swarm/swarm.h"
#include "swarmctl/swarm/tls.h"
#include "swarmctl/terminal/output.h"

enum { SPEC_ANSWER_MS = 30000, RUNTIME_STEP_MS = 300000 };

typedef struct {
    const Runtime *runtime;
    const char *swarm;
    json_t *model, *pool, *plan;
    json_t *door;             /* the last pool: how to reach what runs now */
    json_t *live, *statuses;  /* the runtime's agents at the start, and the latest word of each one */
    json_t *starting, *going; /* agents to start, to their outcome; agents to remove first */
    json_t *admitting;        /* agents sent step 1, to the patch that undoes it */
    json_t *outcomes;
    bool had_state, moves_port, door_answers, token_refused, began_starting;
} Apply;

static void apply_clear(Apply *apply) {
    json_t *held[] = {apply->plan,     apply->door,  apply->live,      apply->statuses,
                      apply->starting, apply->going, apply->admitting, apply->outcomes};
    for (size_t i = 0; i < COUNT(held); i++)
        json_decref(held[i]);
}

static const json_t *planned(const Apply *apply, const char *name) {
    return jget(jget(apply->plan, "agents"), name);
}

static void set_text(json_t *object, const char *key, const char *text) {
    json_object_set_new(object, key, json_string(text));
}

static void run_on(void *shield) {
}

static void shielded_ended(Error *err, json_t *result, void *user) {
    Op *shield = user;
    json_decref(result);
    op_finish(shield, err ?: error_copy(shield->cancelled), NULL);
}

/* A request cut short might still create its container, after the clean-up has looked. So Ctrl-C waits. */
static Error *await_whole(Op *(*start)(Apply *apply, Then then), Apply *apply) {
    static const OpType type = {.size = sizeof(Op), .cancel = run_on};
    Op *shield = op_new(&type, AWAITED);
    op_limit(start(apply, (Then){shield, shielded_ended, shield}), RUNTIME_STEP_MS,
             error_new(ERR_TIMEOUT, "the %s runtime did not answer", apply->runtime->name));
    return AWAIT(NULL, shield);
}

static Error *survey(Apply *apply, const Target *target) {
    AUTO(json_t) live = NULL;
    AUTO(json_t) fault = NULL;
    apply->door = target->old ? json_deep_copy(target->old) : json_pack("{s:s}", "swarm", apply->swarm);
    Error *err = health_survey(apply->runtime, apply->door, false, &live, &apply->statuses, &fault);
    if (err)
        return err;
    if (jstr(live, "owner") && !jstr_is(live, "owner", jstr(apply->pool, "owner")))
        return error_remedy(error_new(ERR_CONFLICT, "the name %s belongs to the swarm of %s", apply->swarm,
                                      jstr_or(live, "file", "another project")),
                            "choose another with --name");
    apply->live = json_incref(jget(live, "agents")) ?: json_object();
    apply->door_answers = !fault;
    apply->token_refused = !target->old || jstr_is(fault, "code", "unauthenticated");
    return health_ask_again(apply->door, apply->statuses);
}

static Error *check_local_port(const json_t *plan, int port) {
    AUTO_FD fd = -1;
    return runtime_listen(jstr(plan, "host"), &port, false, &fd);
}

/* The front door stays where it last was, unless another port is asked for or that one is forgotten. */
static Error *choose_port(Apply *apply, bool forget) {
    int last = url_port(jstr(apply->door, "url")),
        asked = (int)jint_or(jget(apply->pool, "options"), "port", -1);
    bool is_up = json_object_size(apply->live);
    const json_t *entry = jget(apply->live, jstr_or(apply->door, "entry", jstr(apply->pool, "entry")));
    bool held = is_up && asked == last && !jstr_is(entry, "state", "exited");
    Error *err =
        asked > 0 && !held ? (apply->runtime->check_port ?: check_local_port)(apply->plan, asked) : NULL;
    if (err)
        return err;
    if (asked >= 0 || (last && !forget))
        json_object_set_new(apply->plan, "port", json_integer(asked > 0 ? asked : last));
    json_object_set_new(apply->plan, "port_is_chosen", json_boolean(asked > 0));
    apply->moves_port = (asked > 0 || forget) && jint(apply->plan, "port") != last;
    return NULL;
}

static Error *create_record_files(const Apply *apply) {
    const char *dir = jstr(jget(apply->pool, "options"), "record");
    Error *err = dir ? dir_create(dir, 0777) : NULL;
    EACH_MEMBER(dir ? jget(apply->plan, "agents") : NULL, name, agent) {
        const char *path = jstr(jget(agent, "shape"), "record");
        AUTO_FD fd = err ? -1 : open(path, O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
        if (!err && fd < 0)
            err = error_errno("create %s", path);
    }
    return err;
}

/* Adds to the new roster what runs in progress may still need: former peers, and agents that have left. */
static void keep_what_lingers(Apply *apply, json_t *roster) {
    EACH_MEMBER(jget(apply->door, "agents"), name, before) {
        json_t *now = jget(roster, name);
        if (!jget(apply->live, name) || apply->token_refused)
            continue;
        bool exited = jstr_is(jget(apply->live, name), "state", "exited");
        if (!now && !exited && !jstr_is(apply->door, "entry", name)) {
            json_object_set_new(roster, name, now = json_copy(before));
            json_object_set_new(now, "retiring", json_true());
            continue;
        }
        AUTO(json_t) called = json_array();
        json_array_extend(called, jget(before, "peers"));
        json_array_extend(called, jget(before, "former_peers"));
        AUTO(json_t) former = json_array();
        EACH_ITEM(called, peer)
            if (!json_array_has(jget(now, "peers"), json_string_value(peer)))
                json_array_append(former, peer);
        if (json_array_size(former))
            json_object_set(now, "former_peers", former);
    }
}

static bool must_replace(const Apply *apply, const char *name, const json_t *live) {
    bool is_entry = jstr_is(apply->pool, "entry", name);
    bool moves = is_entry && apply->moves_port;
    /* Behind a front door that does not answer, the others may be well. */
    bool silent = !health_answered(jget(apply->statuses, name)) && (apply->door_answers || is_entry);
    return apply->token_refused || moves || silent || jstr_is(live, "state", "exited") ||
           !jstr_is(live, "shape_hash", jstr(planned(apply, name), "shape_hash"));
}

static Error *make_plan(Apply *apply) {
    Error *err = AWAIT(NULL, apply->runtime->prepare_start(apply->plan, AWAITED))
                     ?: tls_plan(apply->plan, apply->pool);
    if (err)
        return err;
    json_t *roster = plan_roster(apply->plan, apply->model, jget(apply->door, "agents"));
    keep_what_lingers(apply, roster);
    json_object_set_new(apply->pool, "agents", roster);
    json_object_set(apply->pool, "url", jget(apply->door, "url"));
    json_object_set(apply->pool, "tools_reach", jget(apply->plan, "tools_reach"));
    plan_specs(apply->plan, apply->model, apply->pool);

    EACH_MEMBER(jget(apply->plan, "agents"), name, agent) {
        const json_t *live = jget(apply->live, name);
        const char *outcome = !live ? "started" : must_replace(apply, name, live) ? "replaced" : NULL;
        set_text(apply->outcomes, name, outcome ?: "unchanged");
        if (outcome)
            set_text(apply->starting, name, outcome);
        if (outcome && live)
            set_text(apply->going, name, outcome);
    }
    EACH_MEMBER(apply->live, name, live)
        if (!jget(roster, name))
            set_text(apply->going, name, "removed");
    return NULL;
}

static Error *send_specs(const json_t *pool, const char *method, const json_t *bodies) {
    AUTO(json_t) answers = NULL;
    Op *all = op_all(false, AWAITED);
    EACH_MEMBER(bodies, name, body) {
        HttpRequest request = {.method = method, .url = "/spec", .json = body, .timeout_ms = SPEC_ANSWER_MS};
        swarm_try_start(pool, name, &request, op_all_slot(all));
    }
    Error *err = AWAIT(&answers, all);
    size_t index = 0;
    EACH_MEMBER(bodies, name, body) {
        const json_t *fault = jget(json_array_get(answers, index++), "fault");
        if (fault && !err)
            err = error_wrap(error_from_json(ERR_FAILED, fault), "update %s", name);
    }
    return err;
}

static Error *admit_new_callers(Apply *apply) {
    AUTO(json_t) patches = json_object();
    EACH_MEMBER(jget(apply->plan, "agents"), name, agent) {
        const json_t *status = jget(apply->statuses, name);
        if (jget(apply->starting, name) || !health_answered(status) ||
            jstr_is(status, "spec_hash", jstr(jget(agent, "spec"), "hash")))
            continue;
        AUTO(json_t) before = access_of(apply->door, name);
        AUTO(json_t) after = access_of(apply->pool, name);
        bool knows_all = true; /* an `up` that was killed may have left it otherwise than the pool says */
        EACH_MEMBER(jget(after, "agents"), other, route)
            knows_all = knows_all && jget(apply->statuses, other);
        if (json_equal(before, after) && knows_all)
            continue;
        set_text(after, "hash", "changing");
        json_object_set(before, "hash", jget(status, "spec_hash"));
        json_object_set(patches, name, after);
        json_object_set(apply->admitting, name, before);
    }
    return send_specs(apply->door, "PATCH", patches);
}

static Op *remove_going_start(Apply *apply, Then then) {
    Op *all = op_all(false, then);
    EACH_MEMBER(apply->going, name, outcome)
        apply->runtime->remove_start(apply->swarm, name, op_all_slot(all));
    return all;
}

static Error *remove_going(Apply *apply) {
    Error *err = json_object_size(apply->going) ? await_whole(remove_going_start, apply) : NULL;
    EACH_MEMBER(err ? NULL : apply->going, name, outcome) {
        if (!text_is(json_string_value(outcome), "removed"))
            continue;
        output_progress("  %s: removed", name);
        json_object_set(apply->outcomes, name, outcome);
        json_object_del(jget(apply->pool, "agents"), name);
    }
    json_object_clear(apply->going);
    return err;
}

typedef struct {
    Op op;
    Apply *apply;
    const char *name;
} Start;

static void started(Error *err, json_t *result, void *user) {
    Start *start = user;
    if (!err && jstr_is(start->apply->pool, "entry", start->name))
        json_object_set(start->apply->pool, "url", jget(result, "url"));
    op_finish(&start->op, error_wrap(err, "start %s", start->name), result);
}

static void staged(Error *err, json_t *result, void *user) {
    static const OpType type = {.size = sizeof(Start)};
    Start *whole = user;
    Apply *apply = whole->apply;
    json_decref(result);
    if (err) {
        op_finish(&whole->op, err, NULL);
        return;
    }
    Op *all = op_all(false, THEN(whole, op_forward));
    EACH_MEMBER(apply->starting, name, outcome) {
        Start *start = op_new(&type, op_all_slot(all));
        start->apply = apply;
        start->name = name;
        apply->runtime->start_start(apply->plan, name, THEN(start, started));
    }
}

static Op *start_all_start(Apply *apply, Then then) {
    static const OpType type = {.size = sizeof(Start)};
    Start *whole = op_new(&type, then);
    whole->apply = apply;
    if (apply->runtime->stage_start && json_object_size(apply->starting))
        apply->runtime->stage_start(apply->plan, apply->starting, THEN(whole, staged));
    else
        staged(NULL, NULL, whole);
    return &whole->op;
}

/* Both at once as far as Ctrl-C goes, so that it leaves no agent removed and not replaced. */
static Error *start_agents(Apply *apply) {
    /* An entry agent that has left the file holds the port, so it cannot linger. */
    const char *last_entry = jstr_or(apply->door, "entry", "");
    AUTO(json_t) leaving = json_object();
    if (jstr_is(apply->going, last_entry, "removed") && apply->door_answers)
        set_text(leaving, last_entry, "removed");
    Error *err = json_object_size(leaving) ? health_wait_idle(apply->door, leaving, &apply->statuses) : NULL;
    if (err)
        return err;
    apply->began_starting = true;
    err = remove_going(apply);
    if (err && !error_is(err, ERR_INTERRUPTED))
        return err;
    Error *also = await_whole(start_all_start, apply);
    if (err)
        error_free(also);
    return err ?: also ?: health_wait_ready(apply->runtime, apply->pool, apply->starting);
}

static Op *remove_all_start(Apply *apply, Then then) {
    return apply->runtime->down_start(apply->swarm, !apply->had_state, then);
}

static void warn_of(Error *err) {
    if (err && !error_is(err, ERR_INTERRUPTED))
        output(stderr, YELLOW, "warning: could not undo everything: %s\n", err->message);
    error_free(err);
}

static void undo_on_live_swarm(Apply *apply) {
    AUTO(json_t) live = NULL;
    warn_of(AWAIT(&live, apply->runtime->inspect_start(apply->swarm, false, AWAITED)));
    json_object_clear(apply->going);
    /* One that has no container may have been given its spec all the same. */
    EACH_MEMBER(live && apply->began_starting ? apply->starting : NULL, name, outcome)
        if (!jstr_is(jget(jget(live, "agents"), name), "state", "running") || !jget(apply->live, name))
            set_text(apply->going, name, "undone");
    AUTO(json_t) left = json_array();
    EACH_MEMBER(jget(live, "agents"), name, agent)
        if (jstr_is(agent, "state", "running") && !jget(apply->going, name))
            json_array_append_new(left, json_string(name));
    warn_of(remove_going(apply));
    json_object_set(apply->door, "url", jget(live, "url"));
    if (json_array_has(left, jstr(apply->door, "entry")))
        warn_of(send_specs(apply->door, "PATCH", apply->admitting));
    if (jbool(apply->door, "running"))
        warn_of(pool_write(apply->door));
    AUTO(char) list = text_list(left);
    output_progress(*list ? "Still running: %s." : "Nothing is left running.%s", list);
}

static void undo(Apply *apply) {
    if (json_object_size(apply->live)) {
        undo_on_live_swarm(apply);
        return;
    }
    warn_of(await_whole(remove_all_start, apply));
    if (jbool(apply->door, "running")) { /* its agents had been removed by other means */
        json_object_set_new(apply->door, "running", json_false());
        warn_of(pool_write(apply->door));
    }
    if (apply->began_starting)
        output_progress("Removed what was started; nothing is left running.");
}

/* `say` is false for step 5, which is no news to the user. */
static Error *update_specs(Apply *apply, bool say) {
    AUTO(json_t) specs = json_object();
    AUTO(json_t) updated = json_object();
    EACH_MEMBER(jget(apply->plan, "agents"), name, agent) {
        json_t *spec = jget(agent, "spec"), *status = jget(apply->statuses, name);
        if (jstr_is(status, "spec_hash", jstr(spec, "hash")))
            continue;
        json_object_set(specs, name, spec);
        json_object_set(status, "spec_hash", jget(spec, "hash"));
        if (say && !jget(apply->starting, name))
            set_text(updated, name, "updated");
    }
    json_object_update(apply->outcomes, updated);
    return send_specs(apply->pool, "PUT", specs) ?: health_wait_ready(apply->runtime, apply->pool, updated);
}

static Error *retire(Apply *apply) {
    AUTO(json_t) retiring = json_object();
    bool lingers = false;
    EACH_MEMBER(jget(apply->pool, "agents"), name, agent) {
        if (jbool(agent, "retiring"))
            set_text(retiring, name, "retiring");
        lingers = lingers || jbool(agent, "retiring") || jget(agent, "former_peers");
    }
    Error *err = lingers ? health_wait_idle(apply->pool, retiring, &apply->statuses) : NULL;
    if (err || !lingers)
        return err;
    json_object_update(apply->outcomes, retiring);
    EACH_MEMBER(jget(apply->pool, "agents"), name, agent) {
        bool idle = !jint(jget(apply->statuses, name), "active_runs");
        if (idle)
            json_object_del(agent, "former_peers");
        if (idle && jget(retiring, name))
            set_text(apply->going, name, "removed");
        else if (jget(retiring, name))
            output_progress(
                "  %s: stays for a run that waits for a person; the next up after that removes it", name);
    }
    err = remove_going(apply) ?: pool_write(apply->pool);
    plan_specs(apply->plan, apply->model, apply->pool);
    return err ?: update_specs(apply, false);
}

/* Completes the outcomes as the later steps would. */
static void predict(Apply *apply) {
    EACH_MEMBER(jget(apply->plan, "agents"), name, agent)
        if (!jget(apply->starting, name) &&
            !jstr_is(jget(apply->statuses, name), "spec_hash", jstr(jget(agent, "spec"), "hash")))
            set_text(apply->outcomes, name, "updated");
    EACH_MEMBER(apply->live, name, live)
        if (!planned(apply, name))
            set_text(apply->outcomes, name, "removed");
}

static void say_if_port_moved(const Apply *apply) {
    int64_t wanted = jint(apply->plan, "port"), port = url_port(jstr(apply->pool, "url"));
    if (wanted && port != wanted && jget(apply->starting, jstr(apply->pool, "entry")))
        output_progress("Port %lld is taken, so the swarm is on port %lld.", (long long)wanted,
                        (long long)port);
}

Error *swarm_apply(const Target *target, json_t **outcomes, bool *was_running) {
    json_t *pool = target->pool;
    __attribute__((cleanup(apply_clear))) Apply state = {.runtime = target->runtime,
                                                         .swarm = jstr(pool, "swarm"),
                                                         .model = target->model,
                                                         .pool = pool,
                                                         .had_state = target->had_state,
                                                         .starting = json_object(),
                                                         .going = json_object(),
                                                         .admitting = json_object(),
                                                         .outcomes = json_object()};
    Apply *apply = &state;
    Error *err = plan_new(pool, apply->swarm, apply->model, jget(pool, "options"), target->is_dry_run, &apply->plan)
                     ?: survey(apply, target) ?: choose_port(apply, target->forgets_port);
    if (err)
        return err;
    if (target->is_dry_run) {
        if ((err = make_plan(apply)))
            return err;
        predict(apply);
        *outcomes = MOVE(apply->outcomes);
        return NULL;
    }
    *was_running = false;
    EACH_MEMBER(apply->live, name, agent)
        *was_running = *was_running || !jstr_is(agent, "state", "exited");
    if (!*was_running)
        output_progress("Starting %s (%s runtime)", apply->swarm, apply->runtime->name);

    err = create_record_files(apply) ?: make_plan(apply) ?: admit_new_callers(apply);
    bool starts = json_object_size(apply->starting) || json_object_size(apply->going);
    err = err ?: (starts ? start_agents(apply) : NULL) ?: pool_write(pool);
    if (err) {
        undo(apply);
        return err;
    }
    say_if_port_moved(apply);
    if (json_object_size(apply->live))
        err = (starts ? health_refresh(pool, &apply->statuses) : NULL) ?: update_specs(apply, true) ?: retire(apply);
    if (err)
        return error_remedy(err, "swarmctl up again, to finish the change");
    if (json_object_size(jget(pool, "agents")) ==
        json_object_size(jget(apply->model, "agents"))) /* none is retiring */
        skills_drop_unused(apply->swarm, apply->model);
    health_warn_of_guards(pool);
    journals_report(pool, target->old, apply->outcomes);
    *outcomes = MOVE(apply->outcomes);
    return NULL;
}
