#include "swarmctl/agentfile/network/settings_file.h"

#include "swarmctl/agentfile/yaml/source.h"

#define BLANKS " \t"

static const char *next_line(const char *at) {
    at += strcspn(at, "\n");
    return at + (*at == '\n');
}

/* Each of these three gives what follows the part that it has read. */

static const char *read_quoted(const char *at, Buf *value) {
    char quote = *at++;
    for (; *at && *at != quote && *at != '\n'; at++) {
        bool is_escape = *at == '\\' && quote == '"' && at[1];
        at += is_escape;
        buf_add(value, is_escape && *at == 'n' ? "\n" : at, 1);
    }
    return at + (*at == quote);
}

static const char *read_array(const char *at, Buf *value) {
    for (size_t depth = 0; *at;) {
        if (*at == '"' || *at == '\'') {
            buf_puts(value, value->length ? " " : "");
            at = read_quoted(at, value);
        } else if (*at == '#') {
            at = next_line(at);
        } else {
            depth += *at == '[';
            if (*at++ == ']' && !--depth)
                break;
        }
    }
    return next_line(at);
}

/* It goes on in lines that are indented further than its key. */
static const char *read_plain(const char *at, size_t indent, Buf *value) {
    do {
        size_t length = 0;
        while (at[length] && at[length] != '\n' &&
               !(strchr("#;", at[length]) && (!length || strchr(BLANKS, at[length - 1]))))
            length++;
        AUTO(char) part = source_trim(at, length);
        buf_printf(value, "%s%s", value->length && *part ? " " : "", part);
        at = next_line(at);
    } while (strspn(at, BLANKS) > indent && strcspn(at, "=\n") >= strcspn(at, ":\n"));
    return at;
}

static char *without_quotes(const char *text, size_t length) {
    char *name = source_trim(text, length), *kept = name;
    for (const char *at = name; *at; at++)
        if (*at != '"' && *at != '\'')
            *kept++ = *at;
    *kept = '\0';
    return name;
}

/* pip also takes `key: value`, and npm has colons in its keys. */
static size_t key_length(const char *at) {
    size_t to_colon = strcspn(at, ":\n"), to_equals = strcspn(at, "=\n");
    return to_colon < to_equals && at[to_colon + 1] == ' ' ? to_colon : to_equals;
}

void settings_file_parse(const char *text, SettingList *settings) {
    AUTO(char) section = xstrdup("");
    size_t table = settings->count;
    for (const char *at = text; *at;) {
        size_t indent = strspn(at, BLANKS);
        at += indent;
        if (*at == '[') {
            at += strspn(at, "[");
            free(section);
            section = without_quotes(at, strcspn(at, "]\n"));
            table = settings->count;
            at = next_line(at);
            continue;
        }
        size_t length = key_length(at);
        if (*at == '#' || *at == ';' || !at[length] || at[length] == '\n') {
            at = next_line(at);
            continue;
        }
        char *key = without_quotes(at, length);
        AUTO_BUF value = {0};
        at += length + 1;
        at += strspn(at, BLANKS);
        if (*at == '"' || *at == '\'')
            at = next_line(read_quoted(at, &value));
        else
            at = *at == '[' ? read_array(at, &value) : read_plain(at, indent, &value);
        *LIST_ADD(*settings) = (Setting){xstrdup(section), table, key, buf_take(&value)};
    }
}

const char *setting_list_get(const SettingList *settings, const char *section, const char *key) {
    const char *value = NULL;
    EACH_OF(*settings, setting)
        if (text_is(setting->section, section) && text_is(setting->key, key))
            value = setting->value;
    return value;
}

void setting_list_clear(SettingList *settings) {
    EACH_OF(*settings, setting) {
        free(setting->section);
        free(setting->key);
        free(setting->value);
    }
    free(settings->items);
    *settings = (SettingList){0};
}
