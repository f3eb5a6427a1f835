// Dictionary: swarmctl/agentfile/env/dotenv.c
#include "swarmctl/agentfile/env/dotenv.h"
#include "tests/fuzz/fuzz.h"

void fuzz(const char *text, size_t length) {
    AUTO(json_t) variables = NULL;
    AUTO(json_t) inherited = length % 2 ? json_object() : NULL;
    AUTO(Error) err = dotenv_read(fuzz_file(text, length), inherited, &variables);
    REQUIRE(!err != !variables);
    EACH_MEMBER(variables, name, value)
        REQUIRE(*name && !strchr(name, '=') && (json_is_string(value) || jstr(value, "needs")));
}
