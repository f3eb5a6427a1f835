/* Conveniences over jansson. Getters accept NULL and values of the wrong type; their results are borrowed. */
#pragma once

#include <jansson.h>
#include <stdbool.h>
#include <stdint.h>

#include "lib/base/buf.h"
#include "lib/base/error.h"

DEFINE_AUTO(json_t, json_decref)

#define EACH_ITEM(array, item)                                                                               \
    for (json_t * item, *item##_all = (json_t *)(array); item##_all; item##_all = NULL)                      \
        for (size_t item##_index = 0; (item = json_array_get(item##_all, item##_index)); item##_index++)
#define EACH_MEMBER(object, key, value)                                                                      \
    for (json_t * value, *value##_all = (json_t *)(object); value##_all; value##_all = NULL)                 \
        for (const char *key = json_object_iter_key(json_object_iter(value##_all));                          \
             key && (value = json_object_iter_value(json_object_key_to_iter(key)));                          \
             key = json_object_iter_key(json_object_iter_next(value##_all, json_object_key_to_iter(key))))

/* The member, or NULL if it is absent or null. */
json_t *jget(const json_t *object, const char *key);
const char *jstr(const json_t *object, const char *key);
const char *jstr_or(const json_t *object, const char *key, const char *fallback);
/* Numbers read as either type; 0 if absent. */
int64_t jint(const json_t *object, const char *key);
int64_t jint_or(const json_t *object, const char *key, int64_t fallback);
double jnum(const json_t *object, const char *key);
bool jbool(const json_t *object, const char *key);
bool jstr_is(const json_t *object, const char *key, const char *text);
bool json_array_has(const json_t *array, const char *text);
/* A new reference to a value that will not be changed. */
json_t *json_share(const json_t *value);

/* Sets the member unless `value`, which is taken, is NULL or null. */
void jset(json_t *object, const char *key, json_t *value);

/* Strings from bytes of any origin: invalid UTF-8 becomes U+FFFD. NULL gives JSON's null. */
json_t *json_text(const char *text);
json_t *json_textn(const char *text, size_t length);
PRINTF(1) json_t *json_textf(const char *format, ...);

/* A sum of money, without the noise that adding leaves in its last digits. */
json_t *json_dollars(double usd);

/* Any value that JavaScript or Python would read (json_mend.h). ERR_INVALID names the fault and where. */
MUST_USE Error *json_parse(const char *text, size_t length, json_t **out);
/* About the most memory that parsing this text takes. It must end in a NUL. */
size_t json_parse_cost(const char *text, size_t length);
/* Whether anything in `value` lies more than `levels` below it. */
bool json_is_deeper(const json_t *value, int levels);
/* The flag for jansson's writers that gives the reals in `value` the digits that it takes to read them back.
 * Rounded, the largest ones would overflow. */
size_t json_exact_reals(const json_t *value);
/* Compact. */
void buf_json(Buf *buf, const json_t *value);
/* With sorted keys, for a digest. Digests are stored, so it stays byte for byte what jansson writes. */
void buf_json_sorted(Buf *buf, const json_t *value);
void buf_json_string(Buf *buf, const char *text, size_t length);
/* The caller frees the text. */
MUST_USE char *json_compact(const json_t *value);
MUST_USE char *json_pretty(const json_t *value);

/* Has jansson abort when memory runs out, and keep some freed blocks for reuse. It is called before main().
 */
void json_use_own_memory(void);
/* Frees those that this thread keeps. */
void json_release_spares(void);
