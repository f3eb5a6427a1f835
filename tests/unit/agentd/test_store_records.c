/* Records with their blobs, summaries and pages. */
#include "agentd/store/blobs.h"
#include "agentd/store/internal.h"
#include "agentd/store/run_lists.h"
#include "tests/unit/agentd/store_fixture.h"

/* Words in an order that does not repeat, with characters of every length. The caller owns it. */
static json_t *text_of(uint64_t *seed, size_t bytes) {
    static const char *const words[] = {"the ", "é",  "日本", "😀",        "\"",
                                        "\\",   "\n", "\x1a", "text 0 1", "run "};
    AUTO_BUF text = {0};
    while (text.length < bytes) {
        size_t pick = random_below(seed, COUNT(words) + 1);
        buf_add(&text, pick < COUNT(words) ? words[pick] : "", pick < COUNT(words) ? strlen(words[pick]) : 1);
    }
    return json_stringn(buf_text(&text), text.length);
}

static json_t *random_value(uint64_t *seed, int depth) {
    static const char *const lookalikes[] = {"\x1a", "\x1atext 0 1", "\x1ajson 0 1", "\x1a\x1a"};
    static const size_t lengths[] = {0, 1, 30, 700, 1020, 1024, 3000};
    size_t kind = random_below(seed, depth ? 7 : 4);
    if (kind == 0)
        return random_below(seed, 2) ? json_integer((json_int_t)random_below(seed, 99)) : json_null();
    if (kind == 1)
        return json_string(lookalikes[random_below(seed, COUNT(lookalikes))]);
    if (kind <= 3)
        return text_of(seed, random_below(seed, 300) ? lengths[random_below(seed, COUNT(lengths))]
                                                     : BLOB_MAX_BYTES - 2 + random_below(seed, 5));
    json_t *container = kind == 4 ? json_array() : json_object();
    for (size_t left = random_below(seed, 6); left; left--) {
        json_t *item = random_value(seed, depth - 1);
        AUTO(char) key = xformat("%s%zu", lookalikes[left % COUNT(lookalikes)], left);
        assert_false(kind == 4 ? json_array_append_new(container, item)
                               : json_object_set_new(container, key, item));
    }
    return container;
}

/* Adds run 1 with these records, which are taken. */
static Store *open_with_records(Fixture *fixture, json_t *records) {
    Store *store = open_as(fixture, "lead", false);
    store_run_add(store,
                  &(NewRun){.number = 1, .trace_id = id_at(1).text, .caller = "ann", .settings_hash = ""});
    EACH_ITEM(records, record)
        store_run_add_record(store, 1, record_index, record);
    json_decref(records);
    return store;
}

static void assert_sql(Store *store, const char *sql, const char *expected) {
    assert_gives(db_queue_query_start(store->journal, as_value, AWAITED, sql, ""), expected);
}

static void keep_record(size_t index, const json_t *record, void *records) {
    assert_int_equal(index, json_array_size(records));
    json_array_append_new(records, json_share(record));
}

static Error *read_pages(Store *store, RecordPage page, StoredRecordVisit *visit, void *user, Buf *marks) {
    do {
        AUTO(json_t) next = NULL;
        Error *err = AWAIT(&next, store_records_start(store, &page, visit, (Then){.user = user}));
        if (err)
            return err;
        page.from = (size_t)json_integer_value(next);
        if (marks)
            buf_puts(marks, "|");
    } while (page.from);
    return NULL;
}

static void any_record_comes_back_as_it_was(void **state) {
    uint64_t seed = 1;
    AUTO(json_t) written = json_array();
    for (int i = 0; i < 400; i++)
        json_array_append_new(written, json_pack("{s:s, s:o, s:o}", "type", "any", "b",
                                                 random_value(&seed, 3), "a", random_value(&seed, 1)));
    Store *store = open_with_records(*state, json_share(written));
    AUTO(json_t) read = json_array();
    assert_ok(read_pages(store, (RecordPage){.number = 1}, keep_record, read, NULL));
    AUTO(char) written_text = json_compact(written);
    AUTO(char) read_text = json_compact(read);
    assert_true(text_is(read_text, written_text)); /* with members in the same order */
    assert_sql(store, "SELECT max(length(CAST(body AS BLOB))) < 2 * 2048 + 100 FROM records", "1");
    assert_sql(store,
               "SELECT (SELECT sum(uses) FROM blobs) = (SELECT sum(json_array_length(blobs)) FROM records)",
               "1");
}

static void a_text_is_stored_once_until_its_last_record_goes(void **state) {
    AUTO(json_t) text = text_of(&(uint64_t){1}, BLOB_MAX_BYTES + 5000);
    Store *store =
        open_with_records(*state, json_pack("[{s:O}, {s:[O, {s:O}]}]", "a", text, "b", text, "c", text));
    static const char uses[] = "SELECT group_concat(uses) FROM blobs";
    assert_sql(store, uses, "'3,3'");
    assert_sql(store, "SELECT sum(length(data)) < 70000 FROM blob_data", "1");
    assert_sql(store, "DELETE FROM records WHERE id & 1", NULL);
    assert_sql(store, uses, "'1,1'");
    assert_sql(store, "DELETE FROM records", NULL);
    assert_sql(store, "SELECT (SELECT count(*) FROM blobs) + (SELECT count(*) FROM blob_data)", "0");
}

static void a_long_runs_like_records_take_little_room(void **state) {
    json_t *records = json_array();
    for (int i = 0; i < 200; i++)
        json_array_append_new(records, json_pack("{s:s, s:o, s:i}", "type", i < 199 ? "relay" : "ended",
                                                 "event", text_of(&(uint64_t){1}, 400), "at", i));
    Store *store = open_with_records(*state, records);
    assert_sql(store, "SELECT count(*) FROM records WHERE length(body) > 50", "25");
    assert_sql(store, "SELECT body ->> 'at' FROM records WHERE type = 'ended'", "199");
}

static void runs_that_take_turns_keep_their_own_dictionaries(void **state) {
    Store *store = open_with_records(*state, json_array());
    store_run_add(store,
                  &(NewRun){.number = 2, .trace_id = id_at(2).text, .caller = "ann", .settings_hash = ""});
    AUTO(json_t) written = parsed("[[],[]]");
    for (size_t index = 0; index < 40; index++)
        EACH_ITEM(written, records) {
            json_t *record =
                json_pack("{s:o}", "text", json_textf("%zu: the same length in both runs", records_index));
            store_run_add_record(store, (int64_t)records_index + 1, index, record);
            json_array_append_new(records, record);
        }
    EACH_ITEM(written, records) {
        AUTO(json_t) read = json_array();
        assert_ok(
            read_pages(store, (RecordPage){.number = (int64_t)records_index + 1}, keep_record, read, NULL));
        assert_true(json_equal(read, records));
    }
}

static void see_index(size_t index, const json_t *record, void *seen) {
    buf_printf(seen, "%zu", index);
}

static void pages_are_bounded_by_bytes_and_filtered(void **state) {
    const char *const only_b[] = {"b", NULL};
    const uint32_t picked[] = {1, 2, 4, 9};
    const struct {
        RecordPage page;
        const char *found;
    } cases[] = {
        {{0}, "012345|"},
        {{.max_bytes = 1}, "0|1|2|3|4|5|"},
        {{.max_bytes = 15000}, "01|23|45|"},
        {{.from = 2, .end = 4}, "23|"},
        {{.from = 6}, "|"},
        {{.types = only_b, .max_bytes = 15000}, "13|5|"},
        {{.indexes = picked, .index_count = 4, .max_bytes = 15000}, "12|4|"},
        {{.indexes = picked, .index_count = 4, .from = 2, .end = 4}, "2|"},
        {{.indexes = picked}, "|"},
    };
    Fixture *f = *state;
    json_t *records = json_array();
    for (uint64_t i = 0; i < 6; i++)
        json_array_append_new(records, json_pack("{s:s, s:o}", "type", i % 2 ? "b" : "a", "text",
                                                 text_of(&(uint64_t){i}, 10000)));
    Store *store = open_with_records(f, records);
    for (size_t i = 0; i < COUNT(cases); i++) {
        RecordPage page = cases[i].page;
        page.number = 1;
        assert_ok(read_pages(store, page, see_index, &f->seen, &f->seen));
        assert_string_equal(buf_text(&f->seen), cases[i].found);
        buf_clear(&f->seen);
    }
}

static void a_page_skips_only_so_many_records(void **state) {
    Fixture *f = *state;
    json_t *records = json_array();
    for (int i = 0; i <= 5000; i++)
        json_array_append_new(records, json_pack("{s:s}", "type", i == 5000 ? "rare" : "common"));
    RecordPage page = {.number = 1, .types = (const char *const[]){"rare", NULL}};
    assert_ok(read_pages(open_with_records(f, records), page, see_index, &f->seen, &f->seen));
    assert_string_equal(buf_text(&f->seen), "|5000|");
}

static void a_pruned_run_is_an_error_and_not_a_short_run(void **state) {
    Fixture *f = *state;
    Store *store = open_with_records(f, parsed("[{}]"));
    assert_sql(store, "DELETE FROM runs", NULL);
    assert_fails(read_pages(store, (RecordPage){.number = 1}, see_index, &f->seen, NULL), "pruned");
}

static void a_blob_that_is_changed_or_gone_is_damage(void **state) {
    static const char *const harms[] = {
        "UPDATE blob_data SET data = CAST(substr(data, 1, 400) || 'rot' || substr(data, 404) AS BLOB)",
        "DELETE FROM blob_data"};
    Fixture *f = *state;
    Store *store = open_with_records(f, json_pack("[{s:o}]", "text", text_of(&(uint64_t){1}, 9000)));
    for (size_t i = 0; i < COUNT(harms); i++) {
        assert_sql(store, harms[i], NULL);
        assert_fails(read_pages(store, (RecordPage){.number = 1}, see_index, &f->seen, NULL), "damaged");
        assert_non_null(store_damage(store));
    }
}

/* Its message and result are 300,000 spaces and a word, and one record follows its end. */
static Store *open_with_long_run(Fixture *fixture) {
    Store *store = open_with_records(
        fixture,
        json_pack("[{s:s, s:o, s:[o]}, {s:o}, {s:o}, {}]", "trace_id", id_at(1).text, "message",
                  json_textf("%300000sÉcole", ""), "history", json_textf("%5000searlier", ""), "text",
                  json_textf("%5000sbetween", ""), "result", json_textf("%300000svoilà", "")));
    store_run_end(store, 1, "completed", 2, true);
    return store;
}

static void see_summary(const RunSummary *run, void *seen) {
    buf_printf(seen, "%zu records, end at %zu, message %zu, result %zu%s", run->record_count, run->end_index,
               json_string_length(jget(run->accepted, "message")),
               json_string_length(jget(run->ended, "result")),
               jget(run->accepted, "history") ? ", history" : "");
}

static void a_summary_reads_neither_other_records_nor_all_of_a_message(void **state) {
    Fixture *f = *state;
    Store *store = open_with_long_run(f);
    assert_sees(f, store_summary_start(store, &(RunLookup){1, .whole_message = true}, see_summary, SEEING(f)),
                "4 records, end at 2, message 300006, result 300006");
    /* Reading any of these blobs would now fail. */
    assert_sql(store,
               "DELETE FROM blob_data WHERE id IN (SELECT value FROM records, json_each(blobs)"
               " WHERE records.id & 3 = 1 OR (records.id & 3 = 0 AND key >= 2))",
               NULL);
    assert_sees(f, store_summary_start(store, &(RunLookup){.number = 1}, see_summary, SEEING(f)),
                "4 records, end at 2, message 17408, result 300006");
}

static void see_found(const ListedRun *run, void *seen) {
    buf_puts(seen, "found");
}

static void a_search_looks_into_the_blobs_of_messages_and_results(void **state) {
    static const char *const cases[][2] = {
        {"école", "found"}, {"VOILÀ", "found"}, {"earlier", ""}, {"between", ""}, {"text 0", ""}};
    Fixture *f = *state;
    Store *store = open_with_long_run(f);
    for (size_t i = 0; i < COUNT(cases); i++)
        assert_sees(f,
                    store_runs_search_start(store, &(RunFilter){.text = cases[i][0], .limit = 9}, see_found,
                                            SEEING(f)),
                    cases[i][1]);
}

static void a_child_is_listed_for_its_trees_owner_however_long_the_scope(void **state) {
    Fixture *f = *state;
    Store *store = open_as(f, "aide", false);
    AUTO(json_t) accepted = json_pack("{s:o}", "scope", json_textf("lead\nann\n%1024s", ""));
    store_run_add(store, &(NewRun){1, id_at(2).text, "peer:lead", id_at(1).text, .settings_hash = ""});
    store_run_add_record(store, 1, 0, accepted);
    assert_sees(
        f, store_runs_search_start(store, &(RunFilter){.owner = "ann", .limit = 9}, see_found, SEEING(f)),
        "found");
}

UNIT_MAIN(FIXTURE_TEST(any_record_comes_back_as_it_was),
          FIXTURE_TEST(a_text_is_stored_once_until_its_last_record_goes),
          FIXTURE_TEST(a_long_runs_like_records_take_little_room),
          FIXTURE_TEST(runs_that_take_turns_keep_their_own_dictionaries),
          FIXTURE_TEST(pages_are_bounded_by_bytes_and_filtered),
          FIXTURE_TEST(a_page_skips_only_so_many_records),
          FIXTURE_TEST(a_pruned_run_is_an_error_and_not_a_short_run),
          FIXTURE_TEST(a_blob_that_is_changed_or_gone_is_damage),
          FIXTURE_TEST(a_summary_reads_neither_other_records_nor_all_of_a_message),
          FIXTURE_TEST(a_child_is_listed_for_its_trees_owner_however_long_the_scope),
          FIXTURE_TEST(a_search_looks_into_the_blobs_of_messages_and_results))
