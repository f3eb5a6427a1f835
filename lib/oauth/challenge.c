#include "lib/oauth/challenge.h"

#define SPACE " \t"

/* A word that is followed by "=" names a parameter; any other begins a new challenge. */
static char *take_word(const char **at) {
    size_t length = strcspn(*at, SPACE ",=\"");
    char *word = xstrndup(*at, length);
    *at += length;
    *at += strspn(*at, SPACE);
    return word;
}

/* Servers leave URLs unquoted, though the grammar forbids it. NULL if a quote is never closed. */
static char *take_value(const char **at) {
    AUTO_BUF value = {0};
    const char *next = *at + strspn(*at, SPACE);
    if (*next != '"') {
        *at = next + strcspn(next, SPACE ",");
        return xstrndup(next, (size_t)(*at - next));
    }
    for (next++; *next && *next != '"'; next++) {
        next += *next == '\\' && next[1];
        buf_add(&value, next, 1);
    }
    *at = next + (*next == '"');
    return *next ? buf_take(&value) : NULL;
}

static void set_parameter(Challenge *challenge, const char *name, const char *value) {
    if (!strcasecmp(name, "error") && !challenge->error)
        challenge->error = xstrdup(value);
    else if (!strcasecmp(name, "resource_metadata") && !challenge->resource_metadata)
        challenge->resource_metadata = xstrdup(value);
    else if (!strcasecmp(name, "scope") && !challenge->scope)
        scopes_add(&challenge->scope, value);
}

Challenge challenge_parse(const char *header) {
    Challenge challenge = {0};
    for (const char *at = header ?: ""; *(at += strspn(at, SPACE ","));) {
        AUTO(char) word = take_word(&at);
        if (*at == '=' || !*word) {
            at += *at == '=';
            AUTO(char) value = take_value(&at);
            if (challenge.is_bearer)
                set_parameter(&challenge, word, value);
        } else if (challenge.is_bearer) {
            break;
        } else {
            challenge.is_bearer = !strcasecmp(word, "Bearer");
        }
    }
    return challenge;
}

void challenge_clear(Challenge *challenge) {
    free(challenge->error);
    free(challenge->resource_metadata);
    free(challenge->scope);
    *challenge = (Challenge){0};
}

static bool is_scope(const char *word) {
    for (const char *at = word; *at; at++)
        if (*at <= ' ' || *at > '~' || *at == '"' || *at == '\\')
            return false;
    return *word;
}

void scopes_add(char **scopes, const char *more) {
    AUTO(char) copy = xstrdup(more);
    AUTO_BUF all = {0};
    buf_puts(&all, *scopes ?: "");
    for (char *rest = copy, *word; (word = strsep(&rest, SPACE));)
        if (is_scope(word) && all.length + strlen(word) < SCOPES_MAX_BYTES &&
            !words_have(buf_text(&all), word))
            buf_printf(&all, "%s%s", all.length ? " " : "", word);
    free(*scopes);
    *scopes = all.length ? buf_take(&all) : NULL;
}
