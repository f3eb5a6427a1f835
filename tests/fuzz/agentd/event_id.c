// Last-Event-ID.
// Dictionary: agentd/run/cursor.c
#include "agentd/run/cursor.h"
#include "tests/fuzz/fuzz.h"

void fuzz(const char *text, size_t length) {
    Run run = {.state.record_count = 3};
    Cursor cursor;
    AUTO(Error) err = cursor_init(&cursor, &run, text);
    REQUIRE(err || cursor.record_index <= run.state.record_count);
    EACH_MEMBER(cursor.open_messages.table, id, message)
        REQUIRE(*id && map_pointer(message));
    cursor_clear(&cursor);
}
