#include "swarmctl/agentfile/env/dotenv.h"

#include <ctype.h>

#include "swarmctl/agentfile/yaml/source.h"

static const size_t max_file_bytes = 4 * MIB;

typedef struct {
    const char *at;
    json_t *variables, *inherited;
    json_t *taken; /* as keys: the environment's variables in the value at hand */
    Buf value;
    char *needs;
    size_t copied; /* by all references so far */
} Reader;

static size_t name_length(const char *text) {
    size_t length = 0;
    while (isalnum((unsigned char)text[length]) || (text[length] && strchr("_.-", text[length])))
        length++;
    return length;
}

/* No-break spaces come with text pasted from a web page. */
static const char *past_spaces(const char *at) {
    for (;;) {
        at += strspn(at, " \t");
        if (!text_after(at, "\u00A0"))
            return at;
        at += strlen("\u00A0");
    }
}

/* Reads ${NAME} or ${NAME:-default}, if that is what comes next. */
static bool read_reference(Reader *reader) {
    const char *start = text_after(reader->at, "${");
    size_t length = start ? name_length(start) : 0;
    if (!length || reader->copied > max_file_bytes)
        return false;
    const char *fallback = text_after(start + length, ":-");
    const char *end = fallback ? fallback + strcspn(fallback, "$}\n") : start + length;
    if (*end != '}')
        return false;
    AUTO(char) name = xstrndup(start, length);
    const char *value = jstr(reader->variables, name);
    if (value)
        json_object_update(reader->taken, jget(reader->inherited, name));
    else if (reader->inherited && (value = getenv(name)))
        jset(reader->taken, name, json_true());
    if (value && (*value || !fallback)) {
        reader->copied += strlen(value);
        buf_puts(&reader->value, value);
    } else if (fallback) {
        buf_add(&reader->value, fallback, (size_t)(end - fallback));
    } else if (!reader->needs) {
        reader->needs = MOVE(name);
    }
    reader->at = end + 1;
    return true;
}

static void read_bare(Reader *reader) {
    for (;;) {
        const char *next = past_spaces(reader->at);
        if (!*next || *next == '\n' || (*next == '#' && next > reader->at))
            return;
        if (!reader->value.length)
            reader->at = next;
        buf_add(&reader->value, reader->at, (size_t)(next - reader->at));
        reader->at = next;
        if (!read_reference(reader))
            buf_add(&reader->value, reader->at++, 1);
    }
}

static bool read_quoted(Reader *reader, const char *close, bool literal) {
    while (*reader->at && !text_after(reader->at, close)) {
        const char *at = reader->at;
        if (!literal && *at == '\\' && at[1] && strchr("n\"\\$", at[1])) {
            buf_add(&reader->value, at[1] == 'n' ? "\n" : at + 1, 1);
            reader->at += 2;
        } else if (literal || !read_reference(reader)) {
            buf_add(&reader->value, reader->at++, 1);
        }
    }
    bool closed = *reader->at;
    reader->at += closed ? strlen(close) : 0;
    return closed;
}

/* These return what is wrong, or NULL. */
static const char *read_value(Reader *reader) {
    static const struct {
        const char *open, *close;
        bool literal;
    } quotes[] = {{"\"", "\"", false}, {"'", "'", true}, {"“", "”", false}, {"‘", "’", true}};
    for (size_t i = 0; i < COUNT(quotes); i++) {
        const char *inside = text_after(past_spaces(reader->at), quotes[i].open);
        if (!inside)
            continue;
        reader->at = inside;
        if (!read_quoted(reader, quotes[i].close, quotes[i].literal))
            return "a quote is never closed";
        return strchr("#;\n", *past_spaces(reader->at)) ? NULL : "there is text after the closing quote";
    }
    read_bare(reader);
    return NULL;
}

static const char *read_line(Reader *reader) {
    static const char *const keywords[] = {"export ", "export\t", "set ", "$env:"};
    const char *start = past_spaces(reader->at);
    for (size_t i = 0; i < COUNT(keywords); i++)
        if (!strncasecmp(start, keywords[i], strlen(keywords[i])))
            start = past_spaces(start + strlen(keywords[i]));
    size_t length = name_length(start);
    const char *sign = past_spaces(start + length);
    /* A comment, a blank line, or a name alone, which leaves the variable to the environment. */
    if (strchr("#;\n", *sign))
        return NULL;
    if (!length || (*sign != '=' && !text_after(sign, ": ")))
        return "this line is not NAME=value";
    reader->at = sign + 1;
    AUTO(json_t) taken = reader->taken = json_object();
    const char *fault = read_value(reader);
    AUTO(char) text = buf_take(&reader->value);
    AUTO(char) needs = MOVE(reader->needs);
    if (fault)
        return fault;
    if (reader->copied > max_file_bytes)
        return "the ${NAME} references so far stand for more text than an env file may hold";
    json_t *value = needs ? json_pack("{ss}", "needs", needs) : json_string(text);
    if (!value)
        return "the value is not UTF-8; save the file as UTF-8";
    AUTO(char) name = xstrndup(start, length);
    json_object_set_new(reader->variables, name, value);
    json_object_set(reader->inherited, name, taken);
    return NULL;
}

Error *dotenv_read(const char *path, json_t *inherited, json_t **variables) {
    AUTO_BUF text = {0};
    Error *err = source_read(path, max_file_bytes, &text);
    if (err)
        return err;
    if (strlen(buf_text(&text)) != text.length)
        return error_remedy(error_new(ERR_INVALID, "%s holds NUL bytes", path), "save it as UTF-8");
    AUTO(json_t) found = json_object();
    Reader reader = {.at = buf_text(&text), .inherited = inherited, .variables = found};
    for (unsigned line = 1; *reader.at;) {
        const char *start = reader.at, *fault = read_line(&reader);
        if (fault)
            return error_new(ERR_INVALID, "%s:%u: %s", path, line, fault);
        reader.at = strchrnul(reader.at, '\n');
        reader.at += *reader.at != '\0';
        for (; start < reader.at; start++)
            line += *start == '\n';
    }
    *variables = MOVE(found);
    return NULL;
}
