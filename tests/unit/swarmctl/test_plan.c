/* Running agents carry the hash of their shape, so its JSON is a stored format. */
#include "lib/base/id.h"
#include "swarmctl/runtime/plan.h"
#include "tests/unit/unit.h"

#define TOOLS "{\"programs\":false,\"workspace\":{\"target\":\"/w\"},\"home\":\"/h\","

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

static void assert_shape(Workload *workload, const char *json) {
    workload_hash_shape(workload);
    Id expected = id_hash_text(json);
    assert_string_equal(workload->shape_hash, expected.text);
}

static void a_containers_shape_has_its_root(void **state) {
    AUTO(Plan) plan = xalloc(sizeof *plan);
    Workload *workload = add_workload(plan);
    workload->is_entry = true;
    workload->agentd = xstrdup("agentd:1");
    workload->daemon.tools = tools_new("/c", NULL);
    workload->daemon.root = xalloc(sizeof(Root));
    *workload->daemon.root = (Root){.image.name = xstrdup("agentd:1"), .mounts_host = true};
    assert_shape(
        workload,
        "{\"entry\":true,\"tools\":" TOOLS "\"mounts\":[],\"covers\":\"/c\",\"guards\":[]},"
        "\"agentd\":\"agentd:1\",\"root\":{\"image\":\"agentd:1\",\"host\":true,\"program_volume\":false}}");
}

static void a_nodes_image_replaces_the_files_or_comes_last(void **state) {
    AUTO(Plan) plan = xalloc(sizeof *plan);
    Workload *workload = add_workload(plan);
    workload->loopback_ports.items = xalloc(0);
    workload->daemon = (Component){.image = "mine", .node_image.name = xstrdup("built")};
    *LIST_ADD(workload->sidecars) =
        (Component){.id = "s", .tools = tools_new(NULL, "s"), .node_image.name = xstrdup("other")};
    assert_shape(
        workload,
        "{\"entry\":false,\"loopback_ports\":[],\"image\":\"built\",\"sidecars\":{\"s\":{\"tools\":" TOOLS
        "\"guards\":[],\"starts_at_home\":false,\"sidecar\":\"s\"},\"image\":\"other\"}}}");
}

UNIT_MAIN(TEST(a_containers_shape_has_its_root), TEST(a_nodes_image_replaces_the_files_or_comes_last))
