// What the store reads of SQLite's files by itself: a write-ahead log, and a page on its way to the disk.
// Dictionary: agentd/store/lost_commits.c
#include <endian.h>

#include "agentd/store/lost_commits.h"
#include "agentd/store/page_gaps.h"
#include "tests/fuzz/fuzz.h"

/* The fuzzer could hardly find a header's checksum, so the log is also tried behind a sound header. */
static void read_as_frames(const char *text, size_t length) {
    uint32_t header[8] = {htobe32(0x377f0683), 0, htobe32(8 * (unsigned char)*text)}, first = 0, second = 0;
    for (size_t i = 0; i < 6; i += 2) {
        first += be32toh(header[i]) + second;
        second += be32toh(header[i + 1]) + first;
    }
    header[6] = htobe32(first);
    header[7] = htobe32(second);
    AUTO_BUF log = {0};
    buf_add(&log, header, sizeof header);
    buf_add(&log, text, length);
    log_has_lost_commits(fuzz_file(log.data, log.length));
}

static void write_as_page(const char *text, size_t length) {
    sqlite3 *db = NULL;
    sqlite3_file *file = NULL;
    GapEraser eraser;
    REQUIRE(sqlite3_open(fuzz_file("", 0), &db) == SQLITE_OK);
    gap_eraser_install(&eraser, db);
    sqlite3_file_control(db, "main", SQLITE_FCNTL_FILE_POINTER, &file);
    AUTO(char) written = xalloc(length);
    REQUIRE(file->pMethods->xWrite(file, text, (int)length, 0) == SQLITE_OK);
    REQUIRE(file->pMethods->xRead(file, written, (int)length, 0) == SQLITE_OK);
    for (size_t i = 0; i < length; i++)
        REQUIRE(written[i] == text[i] || (!written[i] && i >= 8));
    sqlite3_close(db);
}

void fuzz(const char *text, size_t length) {
    log_has_lost_commits(fuzz_file(text, length));
    read_as_frames(text, length);
    if (length)
        write_as_page(text, length);
}
