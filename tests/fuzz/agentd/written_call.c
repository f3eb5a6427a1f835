// The text of a model's reply.
// Dictionary: agentd/model/written_call.c
#include "agentd/model/written_call.h"
#include "tests/fuzz/fuzz.h"

void fuzz(const char *text, size_t length) {
    AUTO(ToolOffers) tools = tool_offers_new();
    tool_offers_add(tools, "shell", NULL, NULL);
    const char *name = written_call_find(text, tools, false);
    REQUIRE(!name || text_is(name, "shell"));
    REQUIRE(name || !written_call_find(text, tools, true));
}
