/* The layout is that of "B-tree Pages" in SQLite's "Database File Format". */
#include "agentd/store/page_gaps.h"

#include "lib/base/base.h"

enum { INDEX_LEAF = 10, TABLE_LEAF = 13, CELL_COUNT_AT = 3, CONTENT_START_AT = 5, LEAF_HEADER_BYTES = 8 };
enum { LEAST_PAGE_BYTES = 512 };
/* A page of another kind starts with a small type or with a page's number. In a file of more than twice this
 * many pages, a number could pass for a leaf's type. */
enum { MAX_PAGES = (INDEX_LEAF << 24) / 2 };

static size_t short_at(const unsigned char *bytes) {
    return (size_t)bytes[0] << 8 | bytes[1];
}

/* Whether the page is a leaf with anything but zeros between its list of cells and the cells themselves. */
static bool find_used_gap(const unsigned char *page, size_t size, size_t *start, size_t *length) {
    if (size < LEAST_PAGE_BYTES || (*page != INDEX_LEAF && *page != TABLE_LEAF))
        return false;
    size_t end = short_at(page + CONTENT_START_AT);
    *start = LEAF_HEADER_BYTES + 2 * short_at(page + CELL_COUNT_AT);
    if (end <= *start || end > size)
        return false;
    *length = end - *start;
    return page[*start] || memcmp(page + *start, page + *start + 1, *length - 1) != 0;
}

static int write_page(sqlite3_file *file, const void *page, int size, sqlite3_int64 offset) {
    const sqlite3_io_methods *inner = ((const GapEraser *)file->pMethods)->inner;
    size_t start = 0, length = 0;
    sqlite3_int64 file_bytes = 0;
    if (!find_used_gap(page, (size_t)size, &start, &length) ||
        inner->xFileSize(file, &file_bytes) != SQLITE_OK || file_bytes / size > MAX_PAGES)
        return inner->xWrite(file, page, size, offset);
    AUTO(char) copy = xmalloc((size_t)size);
    memcpy(copy, page, (size_t)size);
    memset(copy + start, 0, length);
    return inner->xWrite(file, copy, size, offset);
}

void gap_eraser_install(GapEraser *eraser, sqlite3 *db) {
    sqlite3_file *file = NULL;
    sqlite3_file_control(db, "main", SQLITE_FCNTL_FILE_POINTER, &file);
    *eraser = (GapEraser){.methods = *file->pMethods, .inner = file->pMethods};
    eraser->methods.xWrite = write_page;
    file->pMethods = &eraser->methods;
}
