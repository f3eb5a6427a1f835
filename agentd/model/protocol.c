#include "agentd/model/protocol.h"

const Protocol *protocol_named(const char *name) {
    EACH_ROW(Protocol, protocols, protocol)
        if (text_is(protocol->name, name))
            return protocol;
    return NULL;
}

void set_shared(json_t *object, const char *key, const json_t *value) {
    jset(object, key, json_share(value));
}

void set_text(json_t *object, const char *key, const char *text) {
    jset(object, key, json_text(text));
}

void set_count(json_t *object, const char *key, int64_t count) {
    if (count)
        jset(object, key, json_integer(count));
}

const char *thinking_effort(const Model *model) {
    return model->thinking ? model->thinking->effort : NULL;
}

json_t *member_object(json_t *parent, const char *key) {
    if (!json_is_object(jget(parent, key)))
        json_object_set_new(parent, key, json_object());
    return jget(parent, key);
}
