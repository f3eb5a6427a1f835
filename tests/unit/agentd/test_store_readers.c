/* Readers beside the commit thread, and the write-ahead log that they share. */
#include <fcntl.h>
#include <semaphore.h>
#include <sys/stat.h>

#include "agentd/store/internal.h"
#include "agentd/store/lost_commits.h"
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

UNIT_MAIN(FIXTURE_TEST(a_read_sees_what_was_queued_before_it),
          FIXTURE_TEST(a_slow_read_holds_up_neither_commits_nor_another_read),
          FIXTURE_TEST(the_log_stays_short_though_every_commit_meets_a_read),
          FIXTURE_TEST(a_snapshot_waits_for_a_read_and_has_all_in_the_main_file),
          FIXTURE_TEST(damage_to_the_log_is_told_from_a_commit_that_was_cut_short),
          FIXTURE_TEST(what_is_left_of_a_reused_log_is_not_damage))
