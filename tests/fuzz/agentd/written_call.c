// The text of a model's reply.
// Dictionary: agentd/model/written_call.c
#include "agentd/model/written_call.h"
#include "tests/fuzz/fuzz.h"

void fuzz(const char *text, size_t length) {
    AUTO(json_t) tools = json_pack("[{s:s}]", "name", "shell");
    const char *name = written_call_find(text, tools, false);
    REQUIRE(!name || text_is(name, "shell"));
    REQUIRE(name || !written_call_find(text, tools, true));
}
