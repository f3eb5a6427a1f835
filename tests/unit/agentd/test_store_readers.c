/* Readers beside the commit thread, and the write-ahead log that they share. */
#include <fcntl.h>
#include <semaphore.h>
#include <sys/resource.h>
#include <sys/stat.h>

#include "agentd/store/internal.h"
#include "agentd/store/lost_commits.h"
#include "agentd/store/run_lists.h"
#include "tests/unit/agentd/store_fixture.h"

/* A read that keeps its transaction open until it is let go. */
typedef struct {
    sem_t has_begun, may_end;
    bool is_done;
} HeldRead;

static Error *read_until_let_go(Database *db, void *data, json_t **rows) {
    HeldRead *read = data;
    Error *err = database_query(db, rows, "SELECT count(*) FROM settings", "");
    sem_post(&read->has_begun);
    sem_wait(&read->may_end);
    return err;
}

static void keep(void *data) {
}

static void note_done(Error *err, json_t *nothing, void *is_done) {
    assert_ok(err);
    *(bool *)is_done = true;
}

static void hold_read(Store *store, HeldRead *read) {
    static const DbWork work = {read_until_let_go, keep};
    *read = (HeldRead){0};
    sem_init(&read->has_begun, 0, 0);
    sem_init(&read->may_end, 0, 0);
    db_queue_read_work_start(store->journal, &work, read, as_nothing,
                             (Then){NULL, note_done, &read->is_done});
    while (sem_trywait(&read->has_begun))
        assert_gives(op_sleep(1, AWAITED), NULL);
}

static void let_go(HeldRead *read) {
    sem_post(&read->may_end);
    loop_run_until(&read->is_done);
}

static void commit_bytes(Store *store, size_t bytes) {
    db_queue_write(store->journal, "INSERT INTO settings VALUES (hex(randomblob(8)), zeroblob(?))", "i",
                   (int64_t)bytes);
    assert_gives(store_sync_start(store, AWAITED), NULL);
}

static Op *count_start(Store *store) {
    return db_queue_read_start(store->journal, as_value, AWAITED, "SELECT count(*) FROM settings", "");
}

static char *log_path(const Fixture *fixture) {
    return path_join(fixture->root, "lead/journal.db-wal");
}

static size_t log_bytes(const Fixture *fixture) {
    AUTO(char) path = log_path(fixture);
    struct stat about;
    assert_int_equal(stat(path, &about), 0);
    return (size_t)about.st_size;
}

static void a_read_sees_what_was_queued_before_it(void **state) {
    Store *store = open_as(*state, "lead", false);
    for (int count = 1; count <= 200; count++) {
        AUTO(char) text = xformat("%d", count);
        store_settings_add(store, text, json_true());
        assert_gives(count_start(store), text);
    }
}

static void a_slow_read_holds_up_neither_commits_nor_another_read(void **state) {
    Store *store = open_as(*state, "lead", false);
    HeldRead read;
    hold_read(store, &read);
    commit_bytes(store, 1);
    assert_gives(count_start(store), "1");
    for (int i = 0; i < 6; i++) /* past the point at which a checkpoint is due */
        commit_bytes(store, MIB);
    let_go(&read);
    assert_gives(count_start(store), "7");
}

static void the_log_stays_short_though_every_commit_meets_a_read(void **state) {
    Store *store = open_as(*state, "lead", false);
    for (int i = 0; i < 30; i++) {
        HeldRead read;
        hold_read(store, &read);
        commit_bytes(store, MIB);
        let_go(&read);
        assert_in_range(log_bytes(*state), 0, 8 * MIB);
    }
}

static void a_snapshot_waits_for_a_read_and_has_all_in_the_main_file(void **state) {
    Fixture *f = *state;
    Store *store = open_as(f, "lead", false);
    HeldRead read;
    hold_read(store, &read);
    commit_bytes(store, MIB);
    Op *snapshot = store_snapshot_start(store, AWAITED);
    sem_post(&read.may_end);
    assert_ok(AWAIT(NULL, snapshot));
    loop_run_until(&read.is_done);
    assert_int_equal(log_bytes(f), 0);
    store_snapshot_release(store);
    for (int i = 0; i < 9; i++)
        commit_bytes(store, MIB);
    assert_true(log_bytes(f) > 9 * MIB);
    assert_gives(count_start(store), "10");
    store_snapshot_end(store);
    for (int i = 0; i < 2; i++) /* a checkpoint follows the first, and the second reuses the log */
        commit_bytes(store, 1);
    assert_in_range(log_bytes(f), 0, 8 * MIB);
}

static bool has_lost_commits_if_changed_at(const char *path, size_t offset) {
    AUTO_FD fd = open(path, O_RDWR | O_CLOEXEC);
    unsigned char byte;
    assert_int_equal(pread(fd, &byte, 1, (off_t)offset), 1);
    assert_int_equal(pwrite(fd, &(unsigned char){byte ^ 1}, 1, (off_t)offset), 1);
    bool has_lost = log_has_lost_commits(path);
    assert_int_equal(pwrite(fd, &byte, 1, (off_t)offset), 1);
    return has_lost;
}

static void damage_to_the_log_is_told_from_a_commit_that_was_cut_short(void **state) {
    enum { FRAME_BYTES = 24 + 4096 };
    Fixture *f = *state;
    Store *store = open_as(f, "lead", false);
    AUTO(char) path = log_path(f);
    commit_bytes(store, 9000);
    size_t before_last = log_bytes(f);
    commit_bytes(store, 9000);
    assert_false(log_has_lost_commits(path));
    for (size_t offset = 0; offset < before_last - FRAME_BYTES; offset += offset < 64 ? 1 : 2999)
        assert_true(has_lost_commits_if_changed_at(path, offset));
    for (size_t offset = before_last; offset < log_bytes(f); offset += 103)
        assert_false(has_lost_commits_if_changed_at(path, offset));
}

static void what_is_left_of_a_reused_log_is_not_damage(void **state) {
    Fixture *f = *state;
    Store *store = open_as(f, "lead", false);
    AUTO(char) path = log_path(f);
    for (int i = 0; i < 12; i++) {
        commit_bytes(store, MIB / 2);
        assert_false(log_has_lost_commits(path));
    }
}

static int64_t number_after(const char *path, const char *label) {
    AUTO_FD fd = open(path, O_RDONLY | O_CLOEXEC);
    char text[4096] = "";
    assert_true(read(fd, text, sizeof text - 1) > 0);
    return strtoll(strstr(text, label) + strlen(label), NULL, 10);
}

static int64_t count_threads(void) {
    return number_after("/proc/self/status", "Threads:");
}

static void readers_exist_only_while_there_are_reads(void **state) {
    int64_t before = count_threads();
    Store *store = open_as(*state, "lead", false);
    commit_bytes(store, 1);
    for (int round = 0; round < 2; round++) {
        assert_int_equal(count_threads(), before + 1);
        for (int i = 0; i < 20; i++)
            assert_gives(count_start(store), "1");
        assert_int_equal(count_threads(), before + 2);
        for (int waits = 0; waits < 1000 && count_threads() > before + 1; waits++)
            assert_gives(op_sleep(10, AWAITED), NULL);
    }
    assert_int_equal(count_threads(), before + 1);
}

static void a_read_needs_no_free_descriptor(void **state) {
    Store *store = open_as(*state, "lead", false);
    commit_bytes(store, 1);
    struct rlimit usual;
    getrlimit(RLIMIT_NOFILE, &usual);
    setrlimit(RLIMIT_NOFILE, &(struct rlimit){0, usual.rlim_max});
    AUTO(json_t) count = NULL;
    Error *err = AWAIT(&count, count_start(store));
    setrlimit(RLIMIT_NOFILE, &usual);
    assert_ok(err);
    assert_int_equal(json_integer_value(count), 1);
}

static void a_reader_does_not_open_a_file_that_has_taken_the_journals_place(void **state) {
    Fixture *f = *state;
    open_as(f, "other", false);
    Store *store = open_as(f, "lead", false);
    commit_bytes(store, 1);
    AUTO(char) other = path_join(f->root, "other/journal.db");
    AUTO(char) own = path_join(f->root, "lead/journal.db");
    assert_int_equal(rename(other, own), 0);
    assert_gives(count_start(store), "1");
}

static void count_listed(const ListedRun *run, void *count) {
    ++*(int *)count;
}

static void a_list_by_change_does_not_read_other_callers_runs(void **state) {
    Store *store = open_as(*state, "lead", false);
    for (int number = 1; number <= 3; number++)
        add_run(store, (RunCase){number, .caller = "user:ann", .status = "completed"});
    db_queue_write(
        store->journal,
        "WITH RECURSIVE n(i) AS (SELECT 4 UNION ALL SELECT i + 1 FROM n WHERE i < 30000)"
        " INSERT INTO runs (number, trace_id, root_trace_id, caller, settings, status, ended_ms)"
        " SELECT i, printf('f%031d', i), printf('f%031d', i), 'user:bob', '', 'completed', i FROM n",
        "");
    Id thread = id_at(2);
    const char *threads[] = {NULL, NULL, thread.text};
    for (size_t i = 0; i < COUNT(threads); i++) {
        int64_t before = number_after("/proc/self/io", "rchar:");
        int listed = 0;
        ChangeFilter filter = {.caller = "user:ann", .thread_id = threads[i], .limit = 2};
        assert_gives(store_runs_by_change_start(store, &filter, count_listed, (Then){.user = &listed}),
                     threads[i] ? "1" : "3");
        assert_int_equal(listed, threads[i] ? 1 : 2);
        if (i) /* the first builds the index */
            assert_in_range(number_after("/proc/self/io", "rchar:") - before, 0, 200 * KIB);
        /* A checkpoint reads too. One that is due follows the first commit, and is over by the second. */
        commit_bytes(store, 1);
        commit_bytes(store, 1);
    }
}

/* Copies a file and its log to the folder "after", as a power cut would leave them if the disk had kept all
 * but the frame at `lost_at`. */
static void copy_with_hole(const Fixture *f, const char *file, size_t lost_at, time_t written) {
    AUTO(char) folder = path_join(f->root, "after");
    assert_ok(dir_remove(folder));
    assert_int_equal(mkdir(folder, 0700), 0);
    for (int is_log = 0; is_log < 2; is_log++) {
        AUTO(char) from = xformat("%s/%s%s", f->root, file, is_log ? "-wal" : "");
        AUTO(char) to = path_join(folder, strrchr(from, '/') + 1);
        AUTO_FD source = open(from, O_RDONLY | O_CLOEXEC);
        AUTO_FD copy = open(to, O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
        char block[4096];
        for (ssize_t length; (length = read(source, block, sizeof block)) > 0;)
            assert_int_equal(write(copy, block, (size_t)length), length);
        if (is_log)
            assert_int_equal(pwrite(copy, "lost", 4, (off_t)lost_at + 100), 4);
        assert_int_equal(futimens(copy, (struct timespec[]){{written, 0}, {written, 0}}), 0);
    }
}

static bool is_reported_as_damaged(const Fixture *f, bool is_front) {
    AUTO(char) folder = path_join(f->root, "after");
    AUTO(Store) store = NULL;
    StoreOptions options = {is_front ? NULL : folder, is_front ? folder : NULL, "lead", NULL, NULL};
    assert_ok(store_open(&options, &store));
    return store_damage(store);
}

static void a_power_cut_is_not_damage_where_commits_were_not_synced(void **state) {
    Fixture *f = *state;
    Store *store = open_as(f, "lead", true);
    AUTO(char) front_log = path_join(f->front_dir, "front.db-wal");
    struct stat front;
    assert_int_equal(stat(front_log, &front), 0);
    size_t journal_bytes = log_bytes(f);
    for (int number = 1; number <= 3; number++) {
        add_run(store, (RunCase){number, .caller = "user:ann"});
        assert_gives(store_sync_start(store, AWAITED), NULL);
        assert_gives(store_front_sync_start(store, AWAITED), NULL);
    }
    const time_t before_boot = 1;
    copy_with_hole(f, "front/front.db", (size_t)front.st_size, before_boot);
    assert_false(is_reported_as_damaged(f, true));
    copy_with_hole(f, "front/front.db", (size_t)front.st_size, time(NULL));
    assert_true(is_reported_as_damaged(f, true));
    copy_with_hole(f, "lead/journal.db", journal_bytes, before_boot);
    assert_true(is_reported_as_damaged(f, false));
}

UNIT_MAIN(FIXTURE_TEST(readers_exist_only_while_there_are_reads),
          FIXTURE_TEST(a_read_needs_no_free_descriptor),
          FIXTURE_TEST(a_reader_does_not_open_a_file_that_has_taken_the_journals_place),
          FIXTURE_TEST(a_list_by_change_does_not_read_other_callers_runs),
          FIXTURE_TEST(a_power_cut_is_not_damage_where_commits_were_not_synced),
          FIXTURE_TEST(a_read_sees_what_was_queued_before_it),
          FIXTURE_TEST(a_slow_read_holds_up_neither_commits_nor_another_read),
          FIXTURE_TEST(the_log_stays_short_though_every_commit_meets_a_read),
          FIXTURE_TEST(a_snapshot_waits_for_a_read_and_has_all_in_the_main_file),
          FIXTURE_TEST(damage_to_the_log_is_told_from_a_commit_that_was_cut_short),
          FIXTURE_TEST(what_is_left_of_a_reused_log_is_not_damage))
