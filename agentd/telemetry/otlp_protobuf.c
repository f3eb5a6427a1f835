#include "agentd/telemetry/otlp_protobuf.h"

#include <endian.h>
#include <sodium.h>

typedef enum { MESSAGE, TEXT, HEX, NUMBER, NUMBER_IN_TEXT, FIXED_IN_TEXT, REAL } Form;
enum { WIRE_VARINT = 0, WIRE_FIXED64 = 1, WIRE_BYTES = 2 };

typedef struct Field {
    const char *key;
    unsigned number;
    Form form;
    const struct Field *fields;
} Field;

static const Field any_value[] = {{"stringValue", 1, TEXT, NULL},
                                  {"intValue", 3, NUMBER_IN_TEXT, NULL},
                                  {"doubleValue", 4, REAL, NULL},
                                  {0}};
static const Field key_value[] = {{"key", 1, TEXT, NULL}, {"value", 2, MESSAGE, any_value}, {0}};
static const Field status[] = {{"message", 2, TEXT, NULL}, {"code", 3, NUMBER, NULL}, {0}};
static const Field event[] = {{"timeUnixNano", 1, FIXED_IN_TEXT, NULL},
                              {"name", 2, TEXT, NULL},
                              {"attributes", 3, MESSAGE, key_value},
                              {0}};
static const Field span[] = {
    {"traceId", 1, HEX, NULL},
    {"spanId", 2, HEX, NULL},
    {"parentSpanId", 4, HEX, NULL},
    {"name", 5, TEXT, NULL},
    {"kind", 6, NUMBER, NULL},
    {"startTimeUnixNano", 7, FIXED_IN_TEXT, NULL},
    {"endTimeUnixNano", 8, FIXED_IN_TEXT, NULL},
    {"attributes", 9, MESSAGE, key_value},
    {"events", 11, MESSAGE, event},
    {"status", 15, MESSAGE, status},
    {0},
};
static const Field scope[] = {{"name", 1, TEXT, NULL}, {"version", 2, TEXT, NULL}, {0}};
static const Field scope_spans[] = {{"scope", 1, MESSAGE, scope}, {"spans", 2, MESSAGE, span}, {0}};
static const Field resource[] = {{"attributes", 1, MESSAGE, key_value}, {0}};
static const Field resource_spans[] = {
    {"resource", 1, MESSAGE, resource}, {"scopeSpans", 2, MESSAGE, scope_spans}, {0}};
static const Field export_request[] = {{"resourceSpans", 1, MESSAGE, resource_spans}, {0}};

static void add_varint(Buf *out, uint64_t number) {
    for (; number >= 0x80; number >>= 7)
        buf_add(out, &(uint8_t){(uint8_t)(number | 0x80)}, 1);
    buf_add(out, &(uint8_t){(uint8_t)number}, 1);
}

static void add_message(Buf *out, const Field *fields, const json_t *message);

static void add_bytes(Buf *out, const Field *field, const json_t *value) {
    AUTO_BUF bytes = {0};
    const char *text = json_string_value(value);
    size_t length = json_string_length(value);
    if (field->form == MESSAGE)
        add_message(&bytes, field->fields, value);
    else if (field->form == TEXT)
        buf_add(&bytes, text, length);
    else if (sodium_hex2bin((uint8_t *)buf_reserve(&bytes, length), length, text, length, NULL, NULL, NULL) ==
             0)
        buf_resize(&bytes, length / 2);
    add_varint(out, field->number << 3 | WIRE_BYTES);
    add_varint(out, bytes.length);
    buf_add(out, bytes.data, bytes.length);
}

static void add_field(Buf *out, const Field *field, const json_t *value) {
    if (field->form == MESSAGE || field->form == TEXT || field->form == HEX) {
        add_bytes(out, field, value);
        return;
    }
    uint64_t bits = (uint64_t)(json_is_string(value) ? strtoll(json_string_value(value), NULL, 10)
                                                     : json_integer_value(value));
    if (field->form == REAL)
        memcpy(&bits, &(double){json_number_value(value)}, sizeof bits);
    bool is_fixed = field->form == REAL || field->form == FIXED_IN_TEXT;
    add_varint(out, field->number << 3 | (is_fixed ? WIRE_FIXED64 : WIRE_VARINT));
    if (is_fixed)
        buf_add(out, &(uint64_t){htole64(bits)}, sizeof bits);
    else
        add_varint(out, bits);
}

static void add_message(Buf *out, const Field *fields, const json_t *message) {
    for (const Field *field = fields; field->key; field++) {
        const json_t *value = jget(message, field->key);
        EACH_ITEM(value, item)
            add_field(out, field, item);
        if (value && !json_is_array(value))
            add_field(out, field, value);
    }
}

void otlp_protobuf_write(Buf *out, const json_t *request) {
    add_message(out, export_request, request);
}
