#include "swarmctl/args/verb.h"

const char *verb_operand(const json_t *args, size_t index) {
    return json_string_value(json_array_get(jget(args, "operands"), index));
}

Error *verb_number(const json_t *args, const char *flag, int64_t min, int64_t max, int64_t *out) {
    const char *text = jstr(args, flag);
    char *end;
    int64_t number = text ? strtoll(text, &end, 10) : *out;
    if (text && (!*text || *end || number < min || number > max))
        return error_new(ERR_INVALID, "--%s takes a whole number from %lld to %lld, not \"%s\"", flag,
                         (long long)min, (long long)max, text);
    *out = number;
    return NULL;
}
