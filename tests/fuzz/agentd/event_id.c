// Last-Event-ID.
// Dictionary: agentd/run/cursor.c
#include "agentd/run/cursor.h"
#include "tests/fuzz/fuzz.h"

void fuzz(const char *text, size_t length) {
    AUTO(json_t) records = json_pack("[{}, {}, {}]");
    Run run = {.state.records = records};
    Cursor cursor;
    AUTO(Error) err = cursor_init(&cursor, &run, text);
    REQUIRE(err || cursor.place <= json_array_size(records));
    EACH_MEMBER(cursor.open, id, message)
        REQUIRE(*id && jint(message, "sent") >= 0);
    cursor_clear(&cursor);
}
