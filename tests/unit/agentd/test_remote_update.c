#include "tests/unit/unit.h"

#include "agentd/run/remote/update.h"

/* Here ' stands for ". */
static json_t *parsed(const char *text) {
    AUTO(char) json = xstrdup(text);
    for (char *at = json; (at = strchr(at, '\''));)
        *at = '"';
    json_t *value = NULL;
    assert_ok(json_parse(json, strlen(json), &value));
    return value;
}

static void both_versions_of_a_task_decode_alike(void **state) {
    static const char *const tasks[] = {
        "{'task':{'id':'t','contextId':'c','artifacts':[{'artifactId':'a','parts':[{'text':'x'},{'data':[1]}]"
        "}],"
        " 'status':{'state':'TASK_STATE_COMPLETED','message':{'role':'ROLE_AGENT','parts':[{'text':'done'}]}}"
        "}}",
        "{'kind':'task','id':'t','contextId':'c',"
        " 'artifacts':[{'artifactId':'a','parts':[{'kind':'text','text':'x'},{'kind':'data','data':[1]}]}],"
        " 'status':{'state':'completed','message':{'role':'agent','parts':[{'kind':'text','text':'done'}]}}}",
    };
    for (size_t i = 0; i < COUNT(tasks); i++) {
        AUTO(json_t) json = parsed(tasks[i]);
        RemoteUpdate task = {0};
        assert_ok(remote_update_read(json, &task));
        assert_int_equal(task.kind, A2A_TASK);
        assert_int_equal(task.state, A2A_COMPLETED);
        assert_string_equal(task.task_id, "t");
        assert_string_equal(task.context_id, "c");
        assert_true(task.status_message.is_from_agent);
        assert_string_equal(task.status_message.text.data, "done");
        assert_int_equal(task.artifacts.items[0].parts.count, 2);
        const RemotePart *parts = task.artifacts.items[0].parts.items;
        assert_true(parts[0].is_text && !parts[1].is_text);
        assert_string_equal(parts[1].text.data, "[1]");
        remote_update_clear(&task);
    }
}

static void marks_of_googles_adk_reach_the_part(void **state) {
    static const struct {
        const char *on_update, *on_artifact, *on_part;
        RemotePartKind kind;
        bool is_delta;
    } cases[] = {
        {"", "", "", REMOTE_PART_ANSWER, false},
        {"'adk_partial':true", "", "", REMOTE_PART_ANSWER, true},
        {"", "'adk_partial':true", "", REMOTE_PART_ANSWER, true},
        {"", "", "'adk_partial':true", REMOTE_PART_ANSWER, true},
        {"", "", "'adk_thought':true", REMOTE_PART_WORKING, false},
        {"", "", "'adk_type':'function_call'", REMOTE_PART_WORKING, false},
        {"", "", "'adk_type':'function_response'", REMOTE_PART_TOOL_RESULT, false},
    };
    for (size_t i = 0; i < COUNT(cases); i++) {
        AUTO(char) text = xformat("{'artifactUpdate':{'metadata':{%s},'artifact':{'metadata':{%s},"
                                  "'parts':[{'metadata':{%s},'text':'x'}]}}}",
                                  cases[i].on_update, cases[i].on_artifact, cases[i].on_part);
        AUTO(json_t) json = parsed(text);
        RemoteUpdate update = {0};
        assert_ok(remote_update_read(json, &update));
        assert_int_equal(update.artifacts.items[0].parts.items[0].kind, cases[i].kind);
        assert_int_equal(update.artifacts.items[0].parts.items[0].is_delta, cases[i].is_delta);
        remote_update_clear(&update);
    }
}

static void members_of_the_wrong_type_read_as_absent(void **state) {
    AUTO(json_t) json =
        parsed("{'kind':'task','id':1,'status':[],'history':{},'artifacts':[7,{'parts':'x'}]}");
    RemoteUpdate task = {0};
    assert_ok(remote_update_read(json, &task));
    assert_null(task.task_id);
    assert_int_equal(task.state, A2A_UNKNOWN);
    assert_false(task.status_message.is_present || task.last_message.is_present);
    assert_int_equal(task.artifacts.count, 2);
    assert_null(task.artifacts.items[0].id);
    assert_int_equal(task.artifacts.items[1].parts.count, 0);
    remote_update_clear(&task);
}

static void a_listed_task_is_found_by_its_message(void **state) {
    AUTO(json_t) page = parsed("{'tasks':[{'id':'a','history':[{'messageId':'1'}]},"
                               "{'id':'b','history':[{'messageId':'2'},{'messageId':'3'}]}]}");
    RemoteUpdate task;
    assert_true(remote_update_find(page, "3", &task));
    assert_string_equal(task.task_id, "b");
    assert_false(remote_update_find(page, "4", &task));
}

UNIT_MAIN(TEST(both_versions_of_a_task_decode_alike), TEST(marks_of_googles_adk_reach_the_part),
          TEST(members_of_the_wrong_type_read_as_absent), TEST(a_listed_task_is_found_by_its_message))
