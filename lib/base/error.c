#include "lib/base/error.h"

#include <stdio.h>

#include "lib/base/base.h"
#include "lib/base/descriptors.h"
#include "lib/base/redact.h"

static const struct {
    const char *code;
    int http_status, exit_status;
} kinds[] = {
    [ERR_FAILED] = {"failed", 500, 1},
    [ERR_INVALID] = {"invalid", 400, 2},
    [ERR_UNAUTHENTICATED] = {"unauthenticated", 401, 1},
    [ERR_FORBIDDEN] = {"forbidden", 403, 1},
    [ERR_NOT_FOUND] = {"not_found", 404, 1},
    [ERR_METHOD] = {"method_not_allowed", 405, 1},
    [ERR_CONFLICT] = {"conflict", 409, 1},
    [ERR_TOO_LARGE] = {"too_large", 413, 1},
    [ERR_BUSY] = {"busy", 429, 1},
    [ERR_UNAVAILABLE] = {"unavailable", 503, 1},
    [ERR_TIMEOUT] = {"timeout", 504, 1},
    [ERR_STORAGE] = {"storage", 507, 1},
    [ERR_CANCELLED] = {"cancelled", 503, 1},
    [ERR_WAITING] = {"waiting", 409, 3},
    [ERR_INTERRUPTED] = {"interrupted", 503, 130},
};

#define FORMAT_ARGS(format)                                                                                  \
    ({                                                                                                       \
        va_list args_;                                                                                       \
        va_start(args_, format);                                                                             \
        char *text_ = xvformat(format, args_);                                                               \
        va_end(args_);                                                                                       \
        text_;                                                                                               \
    })

static void replace(char **slot, char *text) {
    free(*slot);
    *slot = text;
}

Error *error_new(ErrorKind kind, const char *format, ...) {
    Error *err = xalloc(sizeof *err);
    *err = (Error){.kind = kind, .code = xstrdup(kinds[kind].code), .message = FORMAT_ARGS(format)};
    return err;
}

static ErrorKind kind_of_errno(int number) {
    switch (number) {
    case ENOENT:
        return ERR_NOT_FOUND;
    case EACCES:
    case EPERM:
        return ERR_FORBIDDEN;
    case EEXIST:
    case EADDRINUSE:
        return ERR_CONFLICT;
    case ENOSPC:
    case EDQUOT:
        return ERR_STORAGE;
    default:
        return ERR_FAILED;
    }
}

Error *error_errno(const char *format, ...) {
    int number = errno;
    AUTO(char) what = FORMAT_ARGS(format);
    Error *err = error_new(kind_of_errno(number), "%s: %s", what, strerror(number));
    return number == EMFILE ? error_remedy(err, DESCRIPTORS_REMEDY) : err;
}

Error *error_wrap(Error *err, const char *format, ...) {
    if (err) {
        AUTO(char) what = FORMAT_ARGS(format);
        replace(&err->message, xformat("%s: %s", what, err->message));
    }
    return err;
}

Error *error_remedy(Error *err, const char *format, ...) {
    if (err)
        replace(&err->remedy, FORMAT_ARGS(format));
    return err;
}

Error *error_code(Error *err, const char *code) {
    if (err && code)
        replace(&err->code, xstrdup(code));
    return err;
}

Error *error_copy(const Error *err) {
    if (!err)
        return NULL;
    Error *copy = error_code(error_new(err->kind, "%s", err->message), err->code);
    copy->remedy = xstrdup(err->remedy);
    return copy;
}

void error_free(Error *err) {
    if (!err)
        return;
    free(err->code);
    free(err->message);
    free(err->remedy);
    free(err);
}

static int error_exit_status(const Error *err) {
    return err ? kinds[err->kind].exit_status : 0;
}

int error_http_status(const Error *err) {
    return kinds[err->kind].http_status;
}

ErrorKind error_kind_of_http_status(long status) {
    for (size_t kind = 0; kind < COUNT(kinds); kind++)
        if (kinds[kind].http_status == status)
            return (ErrorKind)kind;
    return ERR_FAILED;
}

json_t *error_to_json(const Error *err) {
    json_t *json =
        json_pack("{s:o, s:o}", "code", json_text(err->code), "message", redact_text(err->message));
    if (err->remedy)
        json_object_set_new(json, "remedy", redact_text(err->remedy));
    return json;
}

Error *error_from_json(ErrorKind kind, const json_t *json) {
    Error *err = error_code(error_new(kind, "%s", jstr_or(json, "message", "failed")), jstr(json, "code"));
    err->remedy = xstrdup(jstr(json, "remedy"));
    return err;
}

int error_report(const char *program, Error *err) {
    int status = error_exit_status(err);
    if (err && *err->message) {
        AUTO(char) text = xformat("%s: %s\n%s%s%s", program, err->message, err->remedy ? "  try: " : "",
                                  err->remedy ?: "", err->remedy ? "\n" : "");
        AUTO(json_t) clean = redact_text(text);
        AUTO_BUF shown = {0};
        text_add_printable(&shown, json_string_value(clean), json_string_length(clean));
        fputs(buf_text(&shown), stderr);
    }
    error_free(err);
    return status;
}
