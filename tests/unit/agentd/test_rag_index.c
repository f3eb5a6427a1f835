/* The index of a collection of documents. */
#include <stdlib.h>

#include "agentd/store/rag_index.h"
#include "lib/base/file.h"
#include "tests/unit/unit.h"

typedef struct {
    char folder[32];
    char *path;
    RagIndex *index;
} Fixture;

static Fixture fixture_open(void) {
    Fixture fixture = {.folder = "/tmp/rag-index-XXXXXX"};
    assert_non_null(mkdtemp(fixture.folder));
    fixture.path = path_join(fixture.folder, "index.db");
    assert_ok(rag_index_open(fixture.path, &fixture.index));
    return fixture;
}

static void fixture_close(Fixture *fixture) {
    rag_index_close(fixture->index);
    unlink(fixture->path);
    rmdir(fixture->folder);
    free(fixture->path);
}
#define AUTO_FIXTURE __attribute__((cleanup(fixture_close))) Fixture

static void add(RagIndex *index, const char *path, const char *hash, const char *text) {
    int64_t id = 0;
    assert_ok(rag_index_add_document(index, &(RagDocument){.path = path, .stamp = "1"}, &id));
    assert_ok(rag_index_add_chunk(index, id, hash, text));
}

/* Frees the hits. */
static void assert_paths(RagHits hits, const char *expected) {
    AUTO_BUF paths = {0};
    EACH_OF(hits, hit) {
        buf_printf(&paths, "%s%s", paths.length ? " " : "", hit->path);
        free(hit->path);
        free(hit->text);
    }
    free(hits.items);
    assert_string_equal(buf_text(&paths), expected);
}

static RagHits search(RagIndex *index, const char *text) {
    RagHits hits = {0};
    assert_ok(rag_search_words(index, &(RagWordQuery){text, 1.5, 0.75, 5}, &hits));
    return hits;
}

static void words_find_their_chunks_best_first(void **state) {
    static const char *const cases[][2] = {{"green apples", "b a"},    {"the pear", "c"}, {"東京", "d"},
                                           {"\"apple\" AND (", "a b"}, {"plums", ""},     {"?!", ""}};
    AUTO_FIXTURE fixture = fixture_open();
    add(fixture.index, "a", NULL, "red apple");
    add(fixture.index, "b", NULL, "a big green apple");
    add(fixture.index, "c", NULL, "the pears");
    add(fixture.index, "d", NULL, "私は東京に住む");
    for (size_t i = 0; i < COUNT(cases); i++)
        assert_paths(search(fixture.index, cases[i][0]), cases[i][1]);
}

static void a_removed_document_is_not_found(void **state) {
    AUTO_FIXTURE fixture = fixture_open();
    add(fixture.index, "a", NULL, "red apple");
    add(fixture.index, "b", NULL, "green apple");
    assert_ok(rag_index_remove_document(fixture.index, "a"));
    assert_paths(search(fixture.index, "apple"), "b");
}

static void a_path_is_added_once(void **state) {
    AUTO_FIXTURE fixture = fixture_open();
    add(fixture.index, "a", NULL, "red apple");
    int64_t id = -1;
    assert_ok(rag_index_add_document(fixture.index, &(RagDocument){.path = "a", .stamp = "2"}, &id));
    assert_int_equal(id, 0);
}

static Buf vector_of(float x, float y) {
    Buf vector = {0};
    buf_add(&vector, (float[]){x, y}, 2 * sizeof(float));
    return vector;
}

static void vectors_rank_by_angle_or_by_distance(void **state) {
    AUTO_FIXTURE fixture = fixture_open();
    AUTO_BUF aligned = vector_of(9, 0);
    AUTO_BUF close = vector_of(1, 1);
    AUTO_BUF wanted = vector_of(1, 0);
    add(fixture.index, "aligned", "h1", "one");
    add(fixture.index, "close", "h2", "two");
    assert_ok(rag_index_add_vector(fixture.index, "h1", &aligned));
    assert_ok(rag_index_add_vector(fixture.index, "h2", &close));
    for (int by_distance = 0; by_distance < 2; by_distance++) {
        RagHits hits = {0};
        assert_ok(rag_search_vectors(fixture.index, &(RagVectorQuery){&wanted, by_distance, 5}, &hits));
        assert_paths(hits, by_distance ? "close aligned" : "aligned close");
    }
}

static void a_damaged_index_is_removed(void **state) {
    AUTO_FIXTURE fixture = fixture_open();
    rag_index_close(MOVE(fixture.index));
    static const char garbage[1024] = "this is no database";
    assert_ok(file_write(fixture.path, garbage, sizeof garbage, 0600));
    AUTO(Error) err = rag_index_open(fixture.path, &fixture.index);
    assert_non_null(err);
    assert_int_equal(access(fixture.path, F_OK), -1);
}

UNIT_MAIN(TEST(words_find_their_chunks_best_first), TEST(a_removed_document_is_not_found),
          TEST(a_path_is_added_once), TEST(vectors_rank_by_angle_or_by_distance),
          TEST(a_damaged_index_is_removed))
