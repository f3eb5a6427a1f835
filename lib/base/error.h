/* Fallible functions return `Error *`, NULL on success, and write their outputs only on success. The origin
 * states cause and remedy, callers prefix what they were doing, and only the top reports. */
#pragma once

#include <jansson.h>
#include <stdbool.h>

#include "lib/base/macros.h"

typedef enum {
    ERR_FAILED,
    ERR_INVALID, /* bad usage or input */
    ERR_UNAUTHENTICATED,
    ERR_FORBIDDEN,
    ERR_NOT_FOUND,
    ERR_METHOD,
    ERR_CONFLICT,
    ERR_TOO_LARGE,
    ERR_BUSY,
    ERR_UNAVAILABLE, /* could not be reached, or went away: worth another try */
    ERR_TIMEOUT,
    ERR_STORAGE,
    ERR_CANCELLED,
    ERR_WAITING,     /* a person must answer, and there is no terminal */
    ERR_INTERRUPTED, /* Ctrl-C */
} ErrorKind;

typedef struct {
    ErrorKind kind;
    char *code; /* for programs; the kind's name unless error_code() set another */
    char *message, *remedy;
} Error;

#define MAKES_ERROR __attribute__((returns_nonnull, warn_unused_result))

MAKES_ERROR PRINTF(2) Error *error_new(ErrorKind kind, const char *format, ...);
/* "message: strerror(errno)", with the kind that fits errno. */
MAKES_ERROR PRINTF(1) Error *error_errno(const char *format, ...);

/* These take `err` and hand it back; NULL passes through. */
MUST_USE PRINTF(2) Error *error_wrap(Error *err, const char *format, ...);
MUST_USE PRINTF(2) Error *error_remedy(Error *err, const char *format, ...);
MUST_USE Error *error_code(Error *err, const char *code);

MUST_USE Error *error_copy(const Error *err);
void error_free(Error *err);
DEFINE_AUTO(Error, error_free)

static inline bool error_is(const Error *err, ErrorKind kind) {
    return err && err->kind == kind;
}

int error_http_status(const Error *err);
ErrorKind error_kind_of_http_status(long status);

/* {code, message, remedy?} and back. The caller owns the results. */
json_t *error_to_json(const Error *err);
MAKES_ERROR Error *error_from_json(ErrorKind kind, const json_t *json);

/* Prints "program: message" and the remedy on stderr, unless the message is empty (it was shown already).
 * Takes `err` and returns the exit status. */
int error_report(const char *program, Error *err);
