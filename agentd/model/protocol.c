#include "agentd/model/protocol.h"

const Protocol *protocol_of(const json_t *model) {
    const char *name = jstr(model, "protocol");
    EACH_ROW(Protocol, protocols, protocol)
        if (text_is(protocol->name, name))
            return protocol;
    return NULL;
}

void copy_member(json_t *to, const char *to_key, const json_t *from, const char *key) {
    if (jget(from, key))
        json_object_set(to, to_key, jget(from, key));
}

json_t *member_object(json_t *parent, const char *key) {
    if (!json_is_object(jget(parent, key)))
        json_object_set_new(parent, key, json_object());
    return jget(parent, key);
}
