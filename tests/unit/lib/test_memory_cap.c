/* A machine has one version of cgroups, so both are tried on files that are laid out as the kernel's are. */
#include "lib/base/file.h"
#include "lib/base/memory_cap.h"
#include "tests/unit/unit.h"

static char root[64];

static void put(const char *name, const char *text) {
    AUTO(char) path = xformat("%s%s", root, name);
    AUTO(char) folder = path_parent(path);
    assert_ok(dir_create(folder, 0700) ?: file_write(path, text, strlen(text), 0600));
}

static void put_group(const char *group, const char *limit, int used_mib) {
    static const char *const names[] = {"memory.max", "memory.current", "memory.stat"};
    AUTO(char) usage = xformat("%zu\n", (size_t)(used_mib + 7) * MIB);
    const char *texts[] = {limit, usage,
                           "anon 1\ninactive_file 1048576\nactive_file 2097152\nslab_reclaimable 4194304\n"};
    for (size_t i = 0; i < COUNT(names); i++) {
        AUTO(char) name = xformat("/sys/fs/cgroup%s/%s", group, names[i]);
        put(name, texts[i]);
    }
}

static int make_root(void **state) {
    return !mkdtemp(strcpy(root, "/tmp/cgroups-XXXXXX"));
}

static int remove_root(void **state) {
    assert_ok(dir_remove(root));
    memory_watch_cgroups(root);
    return 0;
}

static void assert_use(int64_t cap_mib, int64_t used_mib) {
    memory_watch_cgroups(root);
    assert_int_equal(memory_use().cap, cap_mib * MIB);
    assert_int_equal(memory_use().used, used_mib * MIB);
}

static void the_group_with_the_least_room_counts(void **state) {
    put("/proc/self/cgroup", "0::/slice/service/leaf\n");
    put_group("/slice/service/leaf", "max\n", 5);
    put_group("/slice/service", "134217728\n", 10);
    put_group("/slice", "268435456\n", 100);
    assert_use(128, 10);
    put_group("/slice", "268435456\n", 200);
    assert_use(256, 200);
}

static void a_container_sees_its_group_at_the_mount(void **state) {
    put("/proc/self/cgroup", "0::/\n");
    put_group("", "67108864\n", 7);
    assert_use(64, 7);

    put("/proc/self/cgroup", "5:pids:/docker/abc\n4:memory:/docker/abc\n0::/\n");
    put("/sys/fs/cgroup/memory/memory.limit_in_bytes", "33554432\n");
    put("/sys/fs/cgroup/memory/memory.usage_in_bytes", "9437184\n");
    put("/sys/fs/cgroup/memory/memory.stat", "rss 1\ntotal_inactive_file 1048576\ntotal_active_file 0\n");
    assert_use(32, 8);
    put("/sys/fs/cgroup/memory/memory.kmem.usage_in_bytes", "2097152\n");
    assert_use(32, 6);

    put("/sys/fs/cgroup/memory/memory.limit_in_bytes", "9223372036854771712\n");
    assert_use(0, 0);
    assert_true(memory_fits(MEMORY_FOR_NEW_WORK, 1LL << 40));
}

static void new_work_is_refused_first_and_the_last_job_last(void **state) {
    put("/proc/self/cgroup", "0::/\n");
    put_group("", "134217728\n", 95);
    assert_use(128, 95);
    assert_false(memory_fits(MEMORY_FOR_NEW_WORK, 0));
    assert_true(memory_fits(MEMORY_FOR_ACCEPTED_WORK, MIB));
    int64_t held = 0;
    memory_hold(&held, 10 * MIB);
    assert_false(memory_fits(MEMORY_FOR_ACCEPTED_WORK, MIB));
    assert_true(memory_fits(MEMORY_FOR_LAST_WORK, MIB));
    memory_hold(&held, 0);
    assert_true(memory_fits(MEMORY_FOR_ACCEPTED_WORK, MIB));
}

#define WITH_ROOT(test) cmocka_unit_test_setup_teardown(test, make_root, remove_root)
UNIT_MAIN(WITH_ROOT(the_group_with_the_least_room_counts), WITH_ROOT(a_container_sees_its_group_at_the_mount),
          WITH_ROOT(new_work_is_refused_first_and_the_last_job_last))
