/* From a wish to a Task run that is saved: the limits, its folder and its materials. */
#include "agentd/api/audit.h"
#include "agentd/front/tasks/catalog.h"
#include "agentd/front/tasks/dispatch.h"
#include "agentd/front/tasks/sources.h"
#include "agentd/front/tasks/worker_client.h"
#include "agentd/run/config.h"
#include "agentd/store/journal.h"
#include "lib/base/id.h"
#include "lib/net/body_pipe.h"

enum { DEFAULT_RUNNING_TASKS = 5, DEFAULT_TASKS_PER_AGENT = 1 };

typedef struct {
    Op op;
    json_t *wish, *task;
    Exchange *upload;
    json_t *uploaded; /* what the upload held: see sources.h */
    json_t *sources;  /* [{id, agent}]: the runs whose outputs are still to be copied */
    Sheet *sheet;     /* holds the agent's place until the run begins */
} Admission;

static const char *agent_of(const Admission *admission) {
    return jstr(admission->task, "agent");
}

/* Every live sheet counts, from before its upload, and no other request runs between this and the new one. */
static Error *check_limits(const char *agent) {
    const json_t *limits = jget(jget(config_current()->spec, "tasks"), "limits");
    int64_t own = 0, most_own = jint_or(limits, "tasks_per_agent", DEFAULT_TASKS_PER_AGENT);
    AUTO(json_t) busy = json_object();
    EACH_ENTRY(Sheet, &dispatches.live, sheet) {
        if (dispatch_has_ended(sheet->state) || op_stopped(&sheet->op))
            continue;
        const char *its_agent = jstr(jget(sheet->state, "task"), "agent");
        own += text_is(its_agent, agent);
        jset(busy, its_agent, json_true());
    }
    if (own >= most_own)
        return error_remedy(error_code(error_new(ERR_CONFLICT,
                                                 "%s is busy: it runs %lld Task%s, and that is the "
                                                 "limit tasks_per_agent",
                                                 agent, (long long)own, own == 1 ? "" : "s"),
                                       "agent_busy"),
                            "start it when that has ended, or raise limits.tasks_per_agent");
    if (!own && (int64_t)json_object_size(busy) >= jint_or(limits, "running_tasks", DEFAULT_RUNNING_TASKS))
        return error_remedy(error_code(error_new(ERR_BUSY,
                                                 "%zu agents are running Tasks, and that is the limit "
                                                 "running_tasks",
                                                 json_object_size(busy)),
                                       "running_tasks"),
                            "start it when one has ended, or raise limits.running_tasks");
    return NULL;
}

/* Takes `err` and `result`. */
static bool has_failed(Admission *admission, Error *err, json_t *result) {
    json_decref(result);
    if (err)
        op_finish(&admission->op, err, NULL);
    return op_stopped(&admission->op);
}

static void begin(Admission *admission) {
    Sheet *sheet = MOVE(admission->sheet);
    dispatch_begin(sheet);
    sheet_read_start(&dispatches, sheet_id(sheet), 0, THEN(admission, op_forward));
}

/* Unpacks the upload, or else the first of the sources. `done` gets the unpacking's result first in an array.
 */
static void place_next(Admission *admission, OpDone *done) {
    int ends[2];
    if (has_failed(admission, body_pipe_open(ends), NULL))
        return;
    Op *both = op_all(true, THEN(admission, done));
    order_materials_start(agent_of(admission), sheet_id(admission->sheet), ends[0], op_all_slot(both));
    if (admission->upload) {
        body_receive_start(MOVE(admission->upload), ends[1], op_all_slot(both));
        return;
    }
    const json_t *source = json_array_get(admission->sources, 0);
    order_outputs_start(jstr(source, "agent"), jstr(source, "id"), NULL, ends[1], op_all_slot(both));
    json_array_remove(admission->sources, 0);
}

static void copy_sources(Error *err, json_t *result, void *self) {
    Admission *admission = self;
    if (has_failed(admission, err, result))
        return;
    if (json_array_size(admission->sources))
        place_next(admission, copy_sources);
    else
        begin(admission);
}

static void sources_chosen(Error *err, json_t *choice, void *self) {
    Admission *admission = self;
    admission->sources = json_incref(jget(choice, "copies"));
    json_object_update(admission->sheet->state, jget(choice, "record"));
    copy_sources(err, choice, admission);
}

static void choose_sources(Error *err, json_t *listing, void *self) {
    Admission *admission = self;
    json_object_update(admission->uploaded, listing);
    if (!has_failed(admission, err, listing))
        sources_choose_start(admission->task, admission->wish, admission->uploaded,
                             THEN(admission, sources_chosen));
}

static void upload_placed(Error *err, json_t *results, void *self) {
    Admission *admission = self;
    admission->uploaded = json_pack("{s:O*}", "origin", jget(json_array_get(results, 0), "origin"));
    if (has_failed(admission, err, results))
        return;
    AUTO(json_t) order =
        json_pack("{s:s, s:o}", "id", sheet_id(admission->sheet), "hashed", sources_known_outputs());
    order_start(agent_of(admission), "list", order, THEN(admission, choose_sources));
}

static void folder_made(Error *err, json_t *result, void *self) {
    Admission *admission = self;
    if (has_failed(admission, err, result))
        return;
    if (admission->upload)
        place_next(admission, upload_placed);
    else
        choose_sources(NULL, NULL, admission);
}

static Sheet *sheet_of(const Admission *admission) {
    json_t *state = json_deep_copy(admission->wish);
    json_object_del(state, "name");
    json_object_del(state, "from");
    json_object_update_new(state, json_pack("{s:s, s:O, s:I}", "id", id_new().text, "task", admission->task,
                                            "started_ms", (json_int_t)clock_unix_ms()));
    return sheet_new(&dispatches, state);
}

static const char *live_twin(const json_t *wish) {
    EACH_ENTRY(Sheet, &dispatches.live, sheet)
        if (jstr_is(sheet->state, "key", jstr(wish, "key")) && !op_stopped(&sheet->op))
            return sheet_id(sheet);
    return NULL;
}

static void twin_read(Error *err, json_t *sheet, void *self) {
    Admission *admission = self;
    if (!err && !sheet)
        err = error_new(ERR_CONFLICT, "another request with this Idempotency-Key has just failed");
    else if (!err && !jstr_is(jget(sheet, "task"), "name", jstr(admission->task, "name")))
        err = error_code(error_new(ERR_CONFLICT, "this Idempotency-Key was used for another Task"),
                         "idempotency_mismatch");
    op_finish(&admission->op, err, sheet);
}

static void looked_up(Error *err, json_t *taken, void *self) {
    Admission *admission = self;
    AUTO(json_t) found = taken;
    if (has_failed(admission, err, NULL))
        return;
    const char *twin = live_twin(admission->wish) ?: jstr(json_array_get(found, 0), "id");
    if (twin) {
        sheet_read_start(&dispatches, twin, 0, THEN(admission, twin_read));
        return;
    }
    err = error_copy(journal_fault()) ?: check_limits(agent_of(admission));
    if (has_failed(admission, err, NULL))
        return;
    admission->sheet = sheet_of(admission);
    AUTO(json_t) order = json_pack("{s:s}", "id", sheet_id(admission->sheet));
    order_start(agent_of(admission), "prepare", order, THEN(admission, folder_made));
}

static void admission_clear(void *self) {
    Admission *admission = self;
    const Error *err = admission->op.error;
    if (admission->sheet) {
        AUTO(json_t) order = json_pack("{s:s}", "id", sheet_id(admission->sheet));
        if (!tasks_are_halted())
            order_start(agent_of(admission), "discard", order, DETACHED);
        op_finish(&admission->sheet->op, NULL, NULL);
    }
    if (err && err->kind != ERR_CANCELLED && admission->task)
        audit_note(jstr(admission->wish, "caller"), "task.reject", agent_of(admission),
                   jstr(admission->task, "name"), json_pack("{s:o}", "error", error_to_json(err)));
    json_decref(admission->wish);
    json_decref(admission->task);
    json_decref(admission->uploaded);
    json_decref(admission->sources);
}

Op *dispatch_start(const json_t *wish, Exchange *upload, Then then) {
    static const OpType type = {.size = sizeof(Admission), .clear = admission_clear};
    Admission *admission = op_new(&type, then);
    admission->wish = json_share(wish);
    admission->task = json_share(catalog_find(jstr(wish, "name")));
    admission->upload = upload;
    if (has_failed(admission, admission->task ? NULL : catalog_not_found(jstr(wish, "name")), NULL))
        return &admission->op;
    journal_query_start(THEN(admission, looked_up), "SELECT id FROM task_runs WHERE key = ?", "s",
                        jstr(wish, "key"));
    return &admission->op;
}
