#include "agentd/tools/web/robots.h"

#include <ctype.h>
#include <curl/curl.h>

/* The best rule so far among the groups for one user agent. */
typedef struct {
    bool exists, in_force, forbids;
    size_t length;
} Group;

static char *trim(char *text) {
    size_t length = strlen(text);
    while (length && isspace((unsigned char)text[length - 1]))
        text[--length] = '\0';
    return text + strspn(text, " \t");
}

/* Rules and paths compare without their percent-encoding. The caller frees the text. */
static char *decoded(const char *text, size_t length) {
    char *plain = length ? curl_easy_unescape(NULL, text, (int)length, NULL) : NULL;
    char *copy = xstrdup(plain ?: "");
    curl_free(plain);
    return copy;
}

static bool rule_matches(const char *rule, const char *target) {
    bool to_end = text_ends_with(rule, "$");
    const char *end = rule + strlen(rule) - to_end;
    for (bool first = true;; first = false) {
        size_t length = MIN(strcspn(rule, "*"), (size_t)(end - rule));
        AUTO(char) piece = decoded(rule, length);
        bool last = rule + length == end;
        if (last && to_end)
            return first ? text_is(target, piece) : text_ends_with(target, piece);
        const char *found = first ? target : strstr(target, piece);
        if (!(target = text_after(found, piece)) || last)
            return target;
        rule += length + 1;
    }
}

static void weigh(Group *group, const char *rule, bool forbids, const char *target) {
    size_t length = strlen(rule);
    if (group->in_force && (length > group->length || (length == group->length && !forbids)) &&
        rule_matches(rule, target)) {
        group->length = length;
        group->forbids = forbids;
    }
}

bool robots_allow(const char *robots, const char *agent, const char *target) {
    AUTO(char) text = xstrdup(text_after(robots, "\uFEFF") ?: robots);
    AUTO(char) path = decoded(target, strlen(target));
    Group ours = {0}, anyone = {0};
    bool after_rule = false;
    for (char *rest = text, *line; (line = strsep(&rest, "\r\n"));) {
        line[strcspn(line, "#")] = '\0';
        const char *key = trim(strsep(&line, ":")), *value = line ? trim(line) : "";
        bool forbids = strcasecmp(key, "disallow") == 0;
        if (strcasecmp(key, "user-agent") == 0) {
            bool named =
                strcspn(value, "/ ") == strlen(agent) && strncasecmp(value, agent, strlen(agent)) == 0;
            ours.in_force = named || (ours.in_force && !after_rule);
            anyone.in_force = text_is(value, "*") || (anyone.in_force && !after_rule);
            ours.exists = ours.exists || named;
            after_rule = false;
        } else if (forbids || strcasecmp(key, "allow") == 0) {
            weigh(&ours, value, forbids, path);
            weigh(&anyone, value, forbids, path);
            after_rule = true;
        }
    }
    return !(ours.exists ? ours : anyone).forbids;
}
