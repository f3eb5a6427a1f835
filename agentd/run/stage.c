#include "agentd/run/stage.h"

#include "lib/base/redact.h"

/* In the order that they run. */
#define STAGES(X)                                                                                            \
    X(session_start)                                                                                         \
    X(routing)                                                                                               \
    X(routed)                                                                                                \
    X(thinking)                                                                                              \
    X(plan)                                                                                                  \
    X(pre_tool_use)                                                                                          \
    X(post_tool_use)                                                                                         \
    X(verify)                                                                                                \
    X(question_asked)                                                                                        \
    X(message_awaited)                                                                                       \
    X(session_end)
#define DECLARE(id) extern const Stage stage_##id;
#define ROW(id) &stage_##id,
STAGES(DECLARE)
static const Stage *const stages[] = {STAGES(ROW)};

typedef struct {
    Op op;
    char *occasion;
    const Stage *stage;
    Occasion at;
    size_t started_place;
    uint64_t started_ms;
} Staging;

static char *name_of(Point point, const char *key) {
    static const char *const points[] = {"start", "before", "after", "question", "end"};
    return xformat("%s%s%s", points[point], key ? " " : "", key ?: "");
}

static bool is_set(const Stage *stage, const Run *run, Point point) {
    return stage->point == point &&
           (stage->is_policy ? config_policy(stage->setting) : jget(run->settings, stage->setting));
}

static bool applies(const Stage *stage, const Occasion *at) {
    return is_set(stage, at->run, at->point) && (!stage->applies || stage->applies(at));
}

bool stages_exist(const Run *run, Point point) {
    for (size_t i = 0; i < COUNT(stages); i++)
        if (is_set(stages[i], run, point))
            return true;
    return false;
}

bool stages_apply(const Occasion *at) {
    for (size_t i = 0; i < COUNT(stages); i++)
        if (applies(stages[i], at))
            return true;
    return false;
}

const json_t *stages_outcomes(const Run *run, Point point, const char *key) {
    AUTO(char) name = run->state.stages ? name_of(point, key) : NULL;
    return jget(run->state.stages, name);
}

static json_t *stage_json(const Staging *staging, const char *type) {
    const Occasion *at = &staging->at;
    return RECORD(type, "s:s, s:s, s:s*", "stage", staging->stage->name, "occasion", staging->occasion,
                  "call_id", at->point == BEFORE_CALL || at->point == AFTER_CALL ? at->key : NULL);
}

static void stage_done(Error *err, json_t *taken, void *self) {
    AUTO(json_t) outcome = taken;
    Staging *staging = self;
    Run *run = staging->at.run;
    if (op_stopped(&staging->op)) {
        error_free(err);
        return;
    }
    json_t *record = stage_json(staging, "stage");
    jset(record, "outcome", redact_json(outcome) ?: json_object());
    jset(record, "duration_ms", json_integer((json_int_t)(clock_monotonic_ms() - staging->started_ms)));
    if (err)
        jset(jget(record, "outcome"), "error", error_to_json(err));
    run_append(run, record);
    op_finish(&staging->op, err, NULL);
}

static void launch(Error *err, json_t *nothing, void *self) {
    Staging *staging = self;
    error_free(err);
    staging->started_ms = clock_monotonic_ms();
    if (!op_stopped(&staging->op))
        staging->stage->start(&staging->at, THEN(staging, stage_done));
}

static void staging_clear(void *self) {
    Staging *staging = self;
    map_remove(&staging->at.run->stagings, staging->occasion);
    free(staging->occasion);
    free((char *)staging->at.key);
    json_decref((json_t *)staging->at.facts);
    run_changed(staging->at.run);
}

static void start(const Stage *stage, const Occasion *at, bool was_begun) {
    static const OpType type = {.size = sizeof(Staging), .clear = staging_clear};
    Run *run = at->run;
    Staging *staging = op_new(&type, (Then){.parent = &run->op});
    staging->stage = stage;
    staging->at = (Occasion){run, at->point, xstrdup(at->key), json_share(at->facts), was_begun};
    staging->occasion = name_of(at->point, at->key);
    map_put(&run->stagings, staging->occasion, staging);
    if (!stage->has_effects || was_begun) {
        launch(NULL, NULL, staging);
        return;
    }
    staging->started_place = json_array_size(run->state.records);
    run_append(run, stage_json(staging, "stage_started"));
    run_wait_start(run, run_has_synced, &staging->started_place, THEN(staging, launch));
}

bool stages_are_at_work(const Run *run, Point point, const char *key) {
    AUTO(char) occasion = run->stagings.table ? name_of(point, key) : NULL;
    return map_get(&run->stagings, occasion);
}

bool stages_pass(const Occasion *at) {
    if (stages_are_at_work(at->run, at->point, at->key))
        return false;
    const json_t *outcomes = stages_outcomes(at->run, at->point, at->key);
    for (size_t i = 0; i < COUNT(stages); i++) {
        const json_t *outcome = jget(outcomes, stages[i]->name);
        if (jget(outcome, "error")) {
            run_stop(at->run, error_from_json(ERR_FAILED, jget(outcome, "error")));
            return false;
        }
        if (!json_is_object(outcome) && applies(stages[i], at)) {
            start(stages[i], at, outcome);
            return false;
        }
    }
    return true;
}

void stages_stop(Run *run) {
    EACH_ENTRY(Staging, &run->stagings, staging)
        if (staging->at.point != BEFORE_END)
            op_cancel(&staging->op);
}
