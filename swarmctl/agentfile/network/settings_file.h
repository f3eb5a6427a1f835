/* The lines of a package manager's settings: INI, an .npmrc, and as much TOML as such files use, which is
 * tables, strings and arrays of strings. A line that is none of those is skipped. */
#pragma once

#include "lib/spec/lists.h"

typedef struct {
    char *section; /* "" before the first */
    size_t table;  /* tells apart sections with one name, such as each [[index]] */
    char *key;
    char *value; /* without quotes; the items of an array, or further lines, follow after a space */
} Setting;
typedef LIST_OF(Setting) SettingList;

/* Appends those of `text`, whose lines end in "\n". */
void settings_file_parse(const char *text, SettingList *settings);
/* The last value of a key in a section with that name, or NULL. Borrowed. */
const char *setting_list_get(const SettingList *settings, const char *section, const char *key);
void setting_list_clear(SettingList *settings);
#define AUTO_SETTINGS __attribute__((cleanup(setting_list_clear))) SettingList
