/* Unknown keys. One that is likely a slip is an error. Any other may be a newer tool's and restrict the
 * agent, so `up` refuses it; but Ninetrix's own loader ignores such keys, so in its files they only warn. */
#include "swarmctl/agentfile/keys/check.h"

enum { DEEPEST_KEY = 5 };

/* Looks for `key` exactly `depth` objects below `field`; leaves the way there in `path`. */
static bool find_below(const Field *field, const char *key, unsigned depth, Buf *path) {
    size_t start = path->length;
    if (field->item) {
        buf_puts(path, field->kind == KIND_MAP ? ".NAME" : "");
        if (find_below(field->item, key, depth, path))
            return true;
    }
    EACH_FIELD(field->kind == KIND_TEXT ? NULL : field->rows, row) {
        if (field->kind == KIND_EITHER) {
            if (find_below(row, key, depth, path))
                return true;
        } else if (!depth) {
            if (text_is(row->key, key) && !row->retired)
                return true;
        } else if (row->rows || row->item) {
            buf_puts(path, ".");
            buf_puts(path, row->key);
            if (find_below(row, key, depth - 1, path))
                return true;
            buf_resize(path, start);
        }
    }
    if (path->length > start)
        buf_resize(path, start);
    return false;
}

/* The nearest other place that has this key, or NULL. The caller frees the text. */
static char *proper_place(Walk walk, const Field *object, const char *key) {
    AUTO_BUF path = {0};
    if (find_below(object, key, 1, &path))
        return xformat("under %s", path.data + 1);
    if (walk.in_agent && find_below(&agent_field, key, 0, &path))
        return xstrdup("directly under the agent");
    for (unsigned depth = 0; depth <= DEEPEST_KEY; depth++)
        if (find_below(&agentfile_field, key, depth, &path))
            return depth ? xformat("under %s", path.data + 1) : xstrdup("at the top level");
    return NULL;
}

void report_unknown_key(Walk walk, const Field *object, const Node *key) {
    Report *report = walk.loader->report;
    const char *word = key->text;
    if (!strncasecmp(word, "x-", 2) || text_is(word, "$schema") || report_is_full(report))
        return;
    AUTO(json_t) names = field_names(object->rows);
    AUTO(char) place = proper_place(walk, object, word);
    const char *closest = text_closest(word, names);
    if (place) {
        Problem *problem = report_add(report, PROBLEM_ERROR, key->at, "\"%s\" does not belong here", word);
        if (closest)
            problem_hint(problem, "did you mean \"%s\"? \"%s\" goes %s", closest, word, place);
        else
            problem_hint(problem, "it goes %s", place);
    } else if (closest || object->strict) {
        problem_suggest(report_add(report, PROBLEM_ERROR, key->at, "unknown key \"%s\"", word), word, names);
    } else if (strchr(word, ':')) {
        problem_hint(report_add(report, PROBLEM_ERROR, key->at, "unknown key \"%s\"", word),
                     "put a space after the colon");
    } else if (walk.loader->ninetrix) {
        problem_hint(report_add(report, PROBLEM_WARNING, key->at, "unknown key \"%s\" is ignored", word),
                     "start a key of your own with \"x-\"");
    } else {
        Problem *problem = report_add(report, PROBLEM_UNSUPPORTED, key->at, "unknown key \"%s\"", word);
        problem_hint(problem, "remove it, or write \"x-%s\" to have it ignored", word);
        problem_within(problem, walk.definition);
    }
}
