#include "lib/yaml/report.h"

#include <unistr.h>

#include "lib/base/redact.h"

/* Seeking a close name or an exact column takes a pass over much of the file, so only this many get one. */
enum { MAX_EXPLAINED = 200 };
enum { MAX_PROBLEMS = 10000, MAX_MESSAGE = 2000, MAX_LISTED = 24, LINE_START_BYTES = 110 };

static Problem **problems(const Report *report) {
    return (Problem **)report->problems.data;
}

static size_t problem_count(const Report *report) {
    return report->problems.length / sizeof(Problem *);
}

bool report_is_full(const Report *report) {
    return problem_count(report) > MAX_PROBLEMS;
}

Problem *report_vadd(Report *report, Severity severity, Spot at, const char *format, va_list args) {
    if (report_is_full(report))
        return NULL;
    AUTO(char) whole = xvformat(format, args);
    AUTO(json_t) redacted = redact_text(whole);
    Problem *problem = xalloc(sizeof *problem);
    buf_add(&report->problems, &problem, sizeof problem);
    if (report_is_full(report)) {
        *problem = (Problem){.at = at, .message = xformat("gave up after %d problems", MAX_PROBLEMS)};
        return NULL;
    }
    Buf message = {0};
    text_add_excerpt(&message, json_string_value(redacted), MAX_MESSAGE);
    *problem = (Problem){.severity = severity,
                         .at = at,
                         .is_late = problem_count(report) > MAX_EXPLAINED,
                         .message = buf_take(&message)};
    return problem;
}

Problem *report_add(Report *report, Severity severity, Spot at, const char *format, ...) {
    va_list args;
    va_start(args, format);
    Problem *problem = report_vadd(report, severity, at, format, args);
    va_end(args);
    return problem;
}

Problem *problem_hint(Problem *problem, const char *format, ...) {
    if (!problem)
        return NULL;
    va_list args;
    va_start(args, format);
    free(problem->hint);
    problem->hint = xvformat(format, args);
    va_end(args);
    return problem;
}

bool problem_suggest_closest(Problem *problem, const char *word, const json_t *names) {
    size_t count = json_array_size(names) + json_object_size(names);
    const char *closest = problem && !problem->is_late && count < 1000 ? text_closest(word, names) : NULL;
    if (closest)
        problem_hint(problem, "did you mean \"%s\"?", closest);
    return closest;
}

Problem *problem_suggest(Problem *problem, const char *word, const json_t *names) {
    size_t count = json_array_size(names) + json_object_size(names);
    if (problem_suggest_closest(problem, word, names))
        return problem;
    if (!count || count > MAX_LISTED)
        return problem;
    AUTO(char) list = text_list(names);
    return problem_hint(problem, "choose from %s", list);
}

Problem *problem_within(Problem *problem, const char *definition) {
    if (problem && definition)
        problem->definition = xstrdup(definition);
    return problem;
}

static void problem_free(Problem *problem) {
    free(problem->message);
    free(problem->hint);
    free(problem->definition);
    free(problem);
}

static int compare_problems(const void *first, const void *second) {
    const Problem *a = *(Problem *const *)first, *b = *(Problem *const *)second;
    return (int)(a->at.line - b->at.line) ?: (int)(a->at.column - b->at.column) ?: strcmp(a->message, b->message);
}

/* It looks like a space, and YAML does not take it for one; the damage often shows only on the next line. */
static void blame_no_break_space(Report *report, Problem *problem) {
    for (unsigned line = MAX(problem->at.line, 2) - 1; line <= problem->at.line; line++) {
        const char *start = report_line(report, line);
        AUTO(char) text = xstrndup(start, strnlen(start, LINE_START_BYTES));
        *strchrnul(text, '\n') = '\0';
        if (strstr(text, "\u00A0"))
            problem_hint(problem, "line %u holds a no-break space; replace it with an ordinary one", line);
    }
}

void report_settle(Report *report, const json_t *used) {
    Problem **all = problems(report);
    size_t count = problem_count(report), kept = 0;
    if (!count)
        return;
    qsort(all, count, sizeof *all, compare_problems);
    for (size_t i = 0; i < count; i++) {
        bool unused = all[i]->definition && !jget(used, all[i]->definition);
        if (unused || (kept && !compare_problems(&all[kept - 1], &all[i])))
            problem_free(all[i]);
        else
            all[kept++] = all[i];
    }
    for (size_t i = 0; i < kept; i++)
        if (all[i]->severity == PROBLEM_ERROR)
            blame_no_break_space(report, all[i]);
    buf_resize(&report->problems, kept * sizeof *all);
}

size_t report_count(const Report *report, Severity severity) {
    size_t count = 0;
    for (size_t i = 0; i < problem_count(report); i++)
        count += problems(report)[i]->severity == severity;
    return count;
}

json_t *report_json(const Report *report, Severity severity) {
    json_t *list = json_array();
    for (size_t i = 0; i < problem_count(report); i++) {
        const Problem *problem = problems(report)[i];
        if (problem->severity != severity)
            continue;
        json_t *message =
            json_textf("%s%s%s", problem->message, problem->hint ? "; " : "", problem->hint ?: "");
        json_array_append_new(list, json_pack("{si si so}", "line", problem->at.line, "column",
                                              problem->at.column, "message", message));
    }
    return list;
}

Error *report_first_error(const Report *report) {
    for (size_t i = 0; i < problem_count(report); i++) {
        const Problem *problem = problems(report)[i];
        if (problem->severity != PROBLEM_ERROR)
            continue;
        Error *err = error_new(ERR_INVALID, "%s:%u:%u: %s", report->path, problem->at.line,
                               problem->at.column, problem->message);
        return problem->hint ? error_remedy(err, "%s", problem->hint) : err;
    }
    return NULL;
}

static const size_t *line_starts(Report *report, size_t *count) {
    const char *text = buf_text(&report->text);
    for (size_t at = 0, known = report->lines.length; !known && at <= report->text.length; at++)
        if (!at || text[at - 1] == '\n')
            buf_add(&report->lines, &at, sizeof at);
    *count = report->lines.length / sizeof(size_t);
    return (const size_t *)report->lines.data;
}

char *report_line(Report *report, unsigned line) {
    size_t count;
    const size_t *starts = line_starts(report, &count);
    return (char *)buf_text(&report->text) + (line && line <= count ? starts[line - 1] : report->text.length);
}

Spot report_spot_at(Report *report, size_t offset) {
    size_t low = 0, high;
    const size_t *starts = line_starts(report, &high);
    while (high - low > 1) {
        size_t middle = (low + high) / 2;
        *(starts[middle] <= offset ? &low : &high) = middle;
    }
    const uint8_t *line = (const uint8_t *)buf_text(&report->text) + starts[low];
    return (Spot){low + 1, u8_mbsnlen(line, MIN(offset, report->text.length) - starts[low]) + 1, 1};
}

Spot report_find(Report *report, Spot value, size_t length, const char *word) {
    if (!value.line || value.column > 1000 || problem_count(report) > MAX_EXPLAINED)
        return value;
    const char *line = report_line(report, value.line), *start = line + strnlen(line, value.column - 1);
    /* Indentation makes a value longer in the file. */
    const char *found = memmem(start, strnlen(start, 4 * length + KIB), word, strlen(word));
    if (!found)
        return value;
    Spot at = report_spot_at(report, (size_t)(found - report->text.data));
    at.width = strlen(word);
    return at;
}

void report_clear(Report *report) {
    for (size_t i = 0; i < problem_count(report); i++)
        problem_free(problems(report)[i]);
    free(report->path);
    buf_clear(&report->text);
    buf_clear(&report->lines);
    buf_clear(&report->problems);
}
