// Dictionary: swarmctl/agentfile/network/settings_file.c
#include "swarmctl/agentfile/network/settings_file.h"
#include "tests/fuzz/fuzz.h"

void fuzz(const char *text, size_t length) {
    AUTO_SETTINGS settings = {0};
    settings_file_parse(text, &settings);
    EACH_OF(settings, setting) {
        REQUIRE(setting->table <= (size_t)(setting - settings.items));
        REQUIRE(strlen(setting->value) <= length && !strchr(setting->key, '\n'));
    }
}
