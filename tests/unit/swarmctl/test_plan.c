/* Running agents carry the hash of their shape, so its JSON is a stored format. */
#include "lib/base/id.h"
#include "swarmctl/runtime/plan.h"
#include "tests/unit/unit.h"

static Workload *add_workload(Plan *plan) {
    Workload *workload = LIST_ADD(plan->workloads);
    workload->listener = -1;
    return workload;
}

static Tools *tools_new(const char *covers, const char *sidecar) {
    Tools *tools = xalloc(sizeof *tools);
    *tools = (Tools){.workspace.target = xstrdup("/w"),
                     .home = xstrdup("/h"),
                     .covers = xstrdup(covers),
                     .sidecar = xstrdup(sidecar)};
    return tools;
}

static void a_change_to_the_tools_leaves_the_daemons_shape(void **state) {
    AUTO(Plan) plan = xalloc(sizeof *plan);
    Workload *workload = add_workload(plan);
    workload->is_entry = true;
    workload->agentd = xstrdup("agentd:1");
    Component *host = LIST_ADD(workload->tool_hosts);
    *host = (Component){.id = OWN_TOOL_HOST, .tools = tools_new("/c", NULL)};
    workload_hash_shape(workload);
    Id expected = id_hash_text("{\"entry\":true,\"tool_hosts\":{\"tools\":\"/w\"},\"agentd\":\"agentd:1\"}");
    AUTO(char) first = xstrdup(workload->tools_hash);

    *LIST_ADD(host->tools->mounts) = (Mount){.source = xstrdup("/a"), .target = xstrdup("/a")};
    workload_hash_shape(workload);
    AUTO(char) second = xstrdup(workload->tools_hash);
    host->node_image.name = xstrdup("built");
    workload_hash_shape(workload);
    assert_string_equal(workload->shape_hash, expected.text);
    assert_string_not_equal(first, second);
    assert_string_not_equal(second, workload->tools_hash);
}

UNIT_MAIN(TEST(a_change_to_the_tools_leaves_the_daemons_shape))
