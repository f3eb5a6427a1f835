/* The layout is that of "Database File Format" in SQLite's manual. */
#include "agentd/store/blank_pages.h"

#include <endian.h>

#include "lib/base/base.h"

enum { HEADER_BYTES = 100, PAGE_SIZE_AT = 16, RESERVED_AT = 20, PAGE_COUNT_AT = 28, AUTO_VACUUM_AT = 52 };
enum { LOCK_BYTE_AT = 1 << 30, MAP_ENTRY_BYTES = 5, MAP_SAYS_FREE = 2 };

/* Through SQLite's own descriptor, as closing another would drop its lock. */
static bool read_at(sqlite3_file *file, void *data, uint32_t length, int64_t offset) {
    return file->pMethods->xRead(file, data, (int)length, offset) == SQLITE_OK;
}

static uint32_t number_at(const unsigned char *bytes) {
    uint32_t number;
    memcpy(&number, bytes, sizeof number);
    return be32toh(number);
}

static bool may_be_blank(sqlite3_file *file, uint32_t page, uint32_t size, uint32_t usable) {
    uint32_t lock_page = LOCK_BYTE_AT / size + 1, stride = usable / MAP_ENTRY_BYTES + 1;
    uint32_t map = (page - 2) / stride * stride + 2;
    map += map == lock_page;
    if (page == lock_page || page == map)
        return page == lock_page;
    unsigned char kind = 0;
    int64_t entry = (int64_t)(map - 1) * size + (int64_t)(page - map - 1) * MAP_ENTRY_BYTES;
    return read_at(file, &kind, 1, entry) && kind == MAP_SAYS_FREE;
}

uint32_t blank_page_find(sqlite3 *db, uint32_t *last, uint32_t count) {
    sqlite3_file *file = NULL;
    unsigned char header[HEADER_BYTES];
    sqlite3_file_control(db, "main", SQLITE_FCNTL_FILE_POINTER, &file);
    bool has_map = read_at(file, header, sizeof header, 0) && number_at(header + AUTO_VACUUM_AT);
    uint32_t size = has_map ? number_at(header + PAGE_SIZE_AT) >> 16 : 0;
    uint32_t pages = size >= 512 ? number_at(header + PAGE_COUNT_AT) : 0;
    AUTO(char) data = xalloc(size);
    uint32_t page = MAX(*last, 1);
    for (; count && page < pages; count--) {
        bool is_read = read_at(file, data, size, (int64_t)page++ * size);
        if (is_read && !*data && memcmp(data, data + 1, size - 1) == 0 &&
            !may_be_blank(file, page, size, size - header[RESERVED_AT]))
            return page;
    }
    *last = page < pages ? page : 0;
    return 0;
}
