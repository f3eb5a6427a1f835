// Dictionary: agentd/model/anthropic.c agentd/model/draft.c agentd/model/failure.c
#include "tests/fuzz/agentd/stream.h"

static json_t *parse(const char *text, size_t length, size_t piece) {
    return read_stream("anthropic", text, length, piece);
}

void fuzz(const char *text, size_t length) {
    require_any_split(parse, text, length);
}
