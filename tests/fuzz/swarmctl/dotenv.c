// Dictionary: swarmctl/agentfile/env/dotenv.c
#include "swarmctl/agentfile/env/dotenv.h"
#include "tests/fuzz/fuzz.h"

void fuzz(const char *text, size_t length) {
    AUTO(json_t) variables = NULL;
    AUTO(Error) err = dotenv_read(fuzz_file(text, length), length % 2, &variables);
    REQUIRE(!err != !variables);
    EACH_MEMBER(variables, name, value)
        REQUIRE(*name && !strchr(name, '=') && (json_is_string(value) || jstr(value, "needs")));
}
