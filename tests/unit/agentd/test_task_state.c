/* A Task run's state keeps the stored form of earlier versions. */
#include "agentd/tasks/task_state.h"
#include "tests/unit/unit.h"

#define DEFINITION                                                                                           \
    "{'name': 'report', 'agent': 'writer', 'materials_from': ['fetch'], 'outputs': ['a'],"                   \
    " 'steps': [{'run': 'true'}, {'prompt': 'Write', 'retry': 1}, {'run': 'false'}, {'run': 'true'}]}"
#define WORK                                                                                                 \
    "{'id': 'r1', 'caller': 'user:ann', 'yolo': true, 'model': 'p/m', 'version': 9, 'step': 2,"              \
    " 'progress': {'status': 'failed', 'attempts': 1, 'error': 'exit 1'},"                                   \
    " 'past': {'1': {'status': 'completed', 'attempts': 2, 'trace_id': 't'}}, 'files': [], 'questions': []," \
    " 'status': 'failed', 'error': {'code': 'step_failed', 'message': 'step 3'}, 'ended_ms': 3000}"

static json_t *parse(const char *single_quoted) {
    AUTO(char) text = xstrdup(single_quoted);
    for (char *at = text; (at = strchr(at, '\''));)
        *at = '"';
    json_t *json = json_loads(text, 0, NULL);
    assert_non_null(json);
    return json;
}

static Error *decode(const char *stored, DispatchState *state) {
    AUTO(json_t) json = parse(stored);
    AUTO(json_t) definition = parse(DEFINITION);
    return task_state_decode(&dispatch_state_rows, json, definition, &state->head);
}

static void stored_states_are_written_back_unchanged(void **unused) {
    static const char *const cases[] = {
        "{'id': 'r1', 'caller': 'user:ann', 'version': 1, 'started_ms': 1000, 'then': [], 'chain': {},"
        " 'inputs': [], 'materials_from': []}",
        "{'id': 'r1', 'caller': 'user:ann', 'version': 4, 'started_ms': 1000, 'yolo': true, 'key': 'user:ann "
        "k',"
        " 'inputs': [{'path': 'x', 'task': null, 'run': null}, {'path': 'y', 'task': 'fetch', 'run': 'r0'}],"
        " 'unlisted_inputs': 2, 'materials_from': ['r0'], 'chain': {'fetch': 'r0'}, 'then': ['send'],"
        " 'stop': {'code': 'cancelled', 'message': 'stopped by ann'}, 'stopped_by': 'user:ann', 'next': 'r2',"
        " 'next_error': {'code': 'busy', 'message': 'no'}, 'settled': 4000, 'work': " WORK "}",
    };
    for (size_t i = 0; i < COUNT(cases); i++) {
        DispatchState state = {0};
        assert_ok(decode(cases[i], &state));
        AUTO(json_t) stored = parse(cases[i]);
        AUTO(json_t) written = task_state_encode(&dispatch_state_rows, &state.head);
        assert_true(json_equal(stored, written));
        task_state_clear(&dispatch_state_rows, &state.head);
    }
}

static void files_keep_the_text_that_the_store_compares(void **unused) {
    AUTO(json_t) json = rows_write(&task_file_rows, &(TaskFile){.path = "a", .bytes = 0, .blake2b = "ff"});
    AUTO(char) text = json_compact(json);
    assert_string_equal(text, "{\"path\":\"a\",\"bytes\":0,\"blake2b\":\"ff\"}");
}

static void a_damaged_state_is_refused_by_its_key(void **unused) {
    DispatchState state = {0};
    assert_fails(decode("{'id': 'r1', 'work': {'status': 'odd'}}", &state), "work.status");
    assert_null(state.head.id);
}

static void each_step_has_its_progress(void **unused) {
    static const StepProgress expected[] = {{.status = STEP_COMPLETED, .attempts = 1},
                                            {.status = STEP_COMPLETED, .attempts = 2},
                                            {.status = STEP_FAILED, .attempts = 1},
                                            {.status = STEP_PENDING}};
    DispatchState state = {0};
    assert_ok(decode("{'id': 'r1', 'work': " WORK "}", &state));
    for (size_t i = 0; i < COUNT(expected); i++) {
        assert_int_equal(work_step_progress(state.work, i)->status, expected[i].status);
        assert_int_equal(work_step_progress(state.work, i)->attempts, expected[i].attempts);
    }
    task_state_clear(&dispatch_state_rows, &state.head);
}

static void only_an_unusual_step_is_kept(void **unused) {
    WorkState work = {.progress = {.status = STEP_COMPLETED, .attempts = 1}};
    work_next_step(&work);
    work.progress = (StepProgress){.status = STEP_FAILED, .attempts = 1, .error = xstrdup("exit 1")};
    work_next_step(&work);
    assert_int_equal(work.past.count, 1);
    assert_string_equal(work_step_progress(&work, 1)->error, "exit 1");
    assert_int_equal(work_step_progress(&work, 2)->status, STEP_PENDING);
    task_state_clear(&work_state_rows, &work.head);
}

UNIT_MAIN(TEST(stored_states_are_written_back_unchanged), TEST(files_keep_the_text_that_the_store_compares),
          TEST(a_damaged_state_is_refused_by_its_key), TEST(each_step_has_its_progress),
          TEST(only_an_unusual_step_is_kept))
