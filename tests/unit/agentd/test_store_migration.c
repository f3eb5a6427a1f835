#include <sqlite3.h>
#include <sys/wait.h>

#include "agentd/store/accounts.h"
#include "agentd/store/internal.h"
#include "agentd/store/items.h"
#include "agentd/store/offline.h"
#include "lib/spec/journal.h"
#include "tests/unit/agentd/store_fixture.h"

#define TRAIL "3:user.add@ 1:run.start@lead! "

static void add_user(Store *store, const char *name) {
    AUTO(json_t) account = json_string(name);
    store_user_save(store, name, account);
}

/* Leaves some of everything in the journal of "lead", as a daemon without a front store does. */
static void fill_journal(Fixture *f) {
    Store *store = open_as(f, "lead", false);
    AUTO(json_t) items = parsed("[{}]");
    add_user(store, "zed");
    add_user(store, "ann");
    store_session_add(store, "tls", &(StoredSession){"hash", "ann", 1});
    store_task_save(store, "build", items);
    add_task_run(store, (TaskRunRow){"a", .task = "build", .caller = "ann"}, "{}");
    assert_ok(AWAIT(NULL, store_items_add_start(store, "todo", "1", items, AWAITED)));
    assert_ok(AWAIT(NULL, store_items_add_start(store, OWN_LIST_PREFIX "todo", "1", items, AWAITED)));
    assert_gives(store_result_save_start(store, "result", "text", 1, AWAITED), NULL);
    add_run(store, (RunCase){1, .caller = "user:ann", .yolo = true});
    add_run(store, (RunCase){2, .root = 1, .caller = "peer:aide"});
    add_entry(store, 3, "user:admin", "user.add", NULL);
    store_close(MOVE(f->store));
}

static void see_session(const StoredSession *session, void *seen) {
    buf_puts(seen, session->hash);
}

static void assert_front_door_is_whole(Fixture *f) {
    assert_null(store_damage(f->store));
    assert_gives(store_users_load_start(f->store, AWAITED), "['zed','ann']");
    assert_sees(f, store_sessions_load_start(f->store, "tls", see_session, SEEING(f)), "hash");
    assert_gives(store_tasks_load_start(f->store, AWAITED), "[[{}]]");
    assert_sees(f, store_task_runs_unsettled_start(f->store, see_task_run, SEEING(f)), "a/build ");
    assert_gives(store_items_list_start(f->store, "todo", AWAITED), "[{'number':1}]");
    assert_trail(f, (AuditQuery){0}, TRAIL);
}

static void assert_journal_has_only_its_own(Fixture *f) {
    Store *store = open_as(f, "lead", false);
    assert_gives(store_users_load_start(store, AWAITED), "[]");
    assert_gives(store_tasks_load_start(store, AWAITED), "[]");
    assert_gives(store_items_list_start(store, "todo", AWAITED), "[]");
    assert_gives(store_items_list_start(store, OWN_LIST_PREFIX "todo", AWAITED), "[{'number':1}]");
    assert_gives(store_results_exist_start(store, AWAITED), "true");
    assert_trail(f, (AuditQuery){0}, TRAIL);
}

static void empty_file(Fixture *f, const char *name) {
    AUTO(char) path = path_join(f->root, name);
    store_close(MOVE(f->store));
    assert_ok(file_write(path, "", 0, 0600));
}

static void without_a_front_store_the_journal_keeps_everything(void **state) {
    fill_journal(*state);
    open_as(*state, "lead", false);
    assert_front_door_is_whole(*state);
}

static void the_front_doors_tables_move_once_and_stay_whoever_is_first(void **state) {
    static const char *const firsts[] = {"lead", "lead", "aide", NULL, "lead"};
    fill_journal(*state);
    for (size_t i = 0; i < COUNT(firsts); i++) {
        open_as(*state, firsts[i], true);
        assert_front_door_is_whole(*state);
    }
    assert_journal_has_only_its_own(*state);
}

static void the_old_accounts_of_a_later_first_agent_do_not_come_back(void **state) {
    Fixture *f = *state;
    add_user(open_as(f, "aide", false), "stale");
    fill_journal(f);
    open_as(f, "lead", true);
    open_as(f, "aide", true);
    assert_front_door_is_whole(f);
}

/* As swarmctl does when the first agent changes and there is no front store. */
static void hand_over_from(Fixture *f, const char *agent) {
    AUTO(char) state_dir = path_join(f->root, agent);
    AUTO(char) former = path_join(f->front_dir, FRONT_STORE_FORMER);
    AUTO(char) name = path_join(former, FRONT_STORE_FORMER_NAME);
    assert_ok(dir_create(f->front_dir, 0700));
    assert_int_equal(rename(state_dir, former), 0);
    assert_ok(file_write(name, agent, strlen(agent), 0600));
}

static void a_lost_front_store_is_not_filled_from_a_former_agents_old_accounts(void **state) {
    Fixture *f = *state;
    add_user(open_as(f, "aide", false), "stale");
    fill_journal(f);
    open_as(f, "lead", true);
    open_as(f, "aide", true);
    store_close(MOVE(f->store));
    assert_ok(dir_remove(f->front_dir));
    hand_over_from(f, "aide");
    Store *store = open_as(f, "third", true);
    assert_fails(error_copy(store_front_fault(store)), "its front store is damaged");
    assert_ok(store_set_aside(store));
    assert_gives(store_users_load_start(open_as(f, "third", true), AWAITED), "[]");
}

static void the_former_first_agents_journal_is_read_in_place_of_the_new_ones(void **state) {
    Fixture *f = *state;
    AUTO(char) former = path_join(f->front_dir, FRONT_STORE_FORMER);
    add_user(open_as(f, "aide", false), "stale");
    fill_journal(f);
    hand_over_from(f, "lead");
    open_as(f, "aide", true);
    assert_front_door_is_whole(f);
    assert_int_equal(access(former, F_OK), -1);
}

static int writes_left;

static ssize_t write_or_die(int fd, const void *data, size_t length, off_t offset) {
    if (!writes_left--)
        raise(SIGKILL);
    return pwrite(fd, data, length, offset);
}

/* Whether the migration was killed before it ended. */
static bool migrate_until_write(Fixture *f, int count) {
    AUTO(char) lead = path_join(f->root, "lead");
    pid_t child = fork();
    if (!child) {
        sqlite3_vfs *vfs = sqlite3_vfs_find(NULL);
        writes_left = count;
        vfs->xSetSystemCall(vfs, "pwrite", (sqlite3_syscall_ptr)write_or_die);
        vfs->xSetSystemCall(vfs, "pwrite64", (sqlite3_syscall_ptr)write_or_die);
        _exit(offline_migrate(f->front_dir, lead, "lead") ? EXIT_FAILURE : EXIT_SUCCESS);
    }
    int status;
    assert_int_equal(waitpid(child, &status, 0), child);
    assert_true(WIFSIGNALED(status) || status == 0);
    return WIFSIGNALED(status);
}

static void a_migration_that_is_killed_at_any_write_loses_nothing(void **state) {
    Fixture *f = *state;
    int count = 0;
    for (bool killed = true; killed; count++) {
        store_close(MOVE(f->store));
        assert_ok(dir_remove(f->root));
        fill_journal(f);
        killed = migrate_until_write(f, count);
        open_as(f, "lead", true);
        assert_front_door_is_whole(f);
        assert_journal_has_only_its_own(f);
    }
    assert_true(count > 20);
}

static void run_starts_that_missed_the_front_store_are_copied_at_the_next_start(void **state) {
    Fixture *f = *state;
    fill_journal(f);
    open_as(f, "lead", true);
    add_run(open_as(f, "lead", false), (RunCase){4, .caller = "user:ann"});
    open_as(f, "lead", true);
    open_as(f, "aide", true);
    assert_trail(f, (AuditQuery){0}, "4:run.start@lead " TRAIL);
}

static void they_are_copied_even_if_another_agent_was_first_in_between(void **state) {
    Fixture *f = *state;
    open_as(f, "lead", true);
    add_run(open_as(f, "lead", false), (RunCase){4, .caller = "user:ann"});
    add_run(open_as(f, "aide", true), (RunCase){900000, .caller = "user:ann"});
    open_as(f, "lead", true);
    open_as(f, "aide", true);
    assert_trail(f, (AuditQuery){0}, "900000:run.start@aide 4:run.start@lead ");
}

static void the_copy_of_a_run_start_is_committed_unasked_and_later_commits_are_synced(void **state) {
    Fixture *f = *state;
    Store *store = open_as(f, "lead", true);
    add_run(store, (RunCase){4, .caller = "user:ann"});
    while (!db_queue_synced(store->front))
        assert_ok(AWAIT(NULL, op_sleep(1, AWAITED)));
    add_user(store, "ann");
    assert_gives(db_queue_query_start(store->front, as_value, AWAITED,
                                      "SELECT synchronous FROM pragma_synchronous", ""),
                 "2"); /* FULL */
    open_as(f, "aide", true);
    assert_trail(f, (AuditQuery){0}, "4:run.start@lead ");
}

static void a_damaged_journal_costs_no_account(void **state) {
    Fixture *f = *state;
    fill_journal(f);
    open_as(f, "lead", true);
    empty_file(f, "lead/" JOURNAL_FILE);
    assert_ok(store_set_aside(open_as(f, "lead", true)));
    open_as(f, "lead", true);
    assert_front_door_is_whole(f);
}

static void a_journal_that_cannot_be_read_is_migrated_once_it_is_back(void **state) {
    Fixture *f = *state;
    AUTO(char) journal = path_join(f->root, "lead/" JOURNAL_FILE);
    AUTO(char) away = path_join(f->root, "away");
    fill_journal(f);
    assert_int_equal(rename(journal, away), 0);
    assert_fails(AWAIT(NULL, store_front_sync_start(open_as(f, "lead", true), AWAITED)),
                 "its journal is damaged");
    store_close(MOVE(f->store));
    assert_int_equal(rename(away, journal), 0);
    open_as(f, "lead", true);
    assert_front_door_is_whole(f);
}

static void a_lost_front_store_is_damage_until_it_is_set_aside(void **state) {
    Fixture *f = *state;
    for (int loses_folder = 0; loses_folder < 2; loses_folder++) {
        store_close(MOVE(f->store));
        assert_ok(dir_remove(f->root));
        fill_journal(f);
        open_as(f, "lead", true);
        empty_file(f, "front/" FRONT_STORE_FILE);
        if (loses_folder)
            assert_ok(dir_remove(f->front_dir));
        Store *store = open_as(f, "lead", true);
        assert_fails(error_copy(store_front_fault(store)), "its front store is damaged");
        assert_null(store_fault(store));
        assert_ok(store_set_aside(store));
        assert_null(store_damage(open_as(f, "lead", true)));
        assert_journal_has_only_its_own(f);
    }
}

UNIT_MAIN(FIXTURE_TEST(without_a_front_store_the_journal_keeps_everything),
          FIXTURE_TEST(the_front_doors_tables_move_once_and_stay_whoever_is_first),
          FIXTURE_TEST(the_old_accounts_of_a_later_first_agent_do_not_come_back),
          FIXTURE_TEST(the_former_first_agents_journal_is_read_in_place_of_the_new_ones),
          FIXTURE_TEST(a_migration_that_is_killed_at_any_write_loses_nothing),
          FIXTURE_TEST(run_starts_that_missed_the_front_store_are_copied_at_the_next_start),
          FIXTURE_TEST(they_are_copied_even_if_another_agent_was_first_in_between),
          FIXTURE_TEST(the_copy_of_a_run_start_is_committed_unasked_and_later_commits_are_synced),
          FIXTURE_TEST(a_lost_front_store_is_not_filled_from_a_former_agents_old_accounts),
          FIXTURE_TEST(a_damaged_journal_costs_no_account),
          FIXTURE_TEST(a_journal_that_cannot_be_read_is_migrated_once_it_is_back),
          FIXTURE_TEST(a_lost_front_store_is_damage_until_it_is_set_aside))
