// An OpenAPI document, in JSON or YAML.
// Dictionary: agentd/tools/web/openapi_read.c
#include <stdio.h>

#include "agentd/tools/web/openapi_read.h"
#include "tests/fuzz/fuzz.h"

void fuzz(const char *text, size_t length) {
    REQUIRE(freopen(fuzz_file(text, length), "r", stdin));
    AUTO(json_t) params = json_pack("{s:[s]}", "headers", "Authorization");
    AUTO(json_t) read = NULL;
    AUTO(Error) err = openapi_read_method.run(params, &read);
    EACH_ITEM(jget(read, "tools"), tool) {
        REQUIRE(jstr(tool, "name") && jstr(tool, "server") && jget(tool, "parameters"));
        require_storable(tool);
    }
}
