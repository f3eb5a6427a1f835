/* Models with no server: their replies go into the spec. */
#include "lib/base/file.h"
#include "swarmctl/agentfile/agentfile.h"
#include "swarmctl/agentfile/models/parts.h"

static Error *check_keys(const json_t *map, const json_t *known) {
    AUTO(char) list = text_list(known);
    if (!json_is_object(map))
        return error_new(ERR_INVALID, "expected a map with some of: %s", list);
    EACH_MEMBER(map, key, value)
        if (!json_array_has(known, key))
            return error_new(ERR_INVALID, "unknown key \"%s\"; the keys are: %s", key, list);
    return NULL;
}

/* YAML reads an unquoted 42 or true as something other than text. */
static char *scalar_text(const json_t *value) {
    if (json_is_object(value) || json_is_array(value))
        return NULL;
    return json_is_string(value) || !value ? xstrdup(json_string_value(value) ?: "") : json_compact(value);
}

static Error *read_duration(json_t *reply, const char *key_ms, const json_t *written, const char *key) {
    AUTO(char) text = scalar_text(jget(written, key));
    uint64_t ms = 0;
    Error *err = jget(written, key) ? duration_parse(text ?: "", &ms) : NULL;
    json_object_set_new(reply, key_ms, json_integer((json_int_t)ms));
    return error_wrap(err, "%s", key);
}

static Error *check_calls(const json_t *calls) {
    AUTO(json_t) keys = json_pack("[s, s]", "name", "arguments");
    Error *err = calls && !json_is_array(calls) ? error_new(ERR_INVALID, "expected a list") : NULL;
    EACH_ITEM(calls, call) {
        err = err ?: check_keys(call, keys);
        if (!err &&
            (!jstr(call, "name") || (jget(call, "arguments") && !json_is_object(jget(call, "arguments")))))
            err = error_new(ERR_INVALID, "a call needs a name, and its arguments are a map");
    }
    return error_wrap(err, "calls");
}

static Error *read_reply(json_t *reply, const json_t *written) {
    AUTO(json_t) keys = json_pack("[s, s, s, s]", "text", "calls", "delay", "pace");
    AUTO(char) text = scalar_text(json_is_object(written) ? jget(written, "text") : written);
    if (!text)
        return error_new(ERR_INVALID, "expected text; put JSON in quotes");
    json_object_set_new(reply, "text", json_text(text));
    if (!json_is_object(written))
        return NULL;
    json_object_set(reply, "calls", jget(written, "calls"));
    return check_keys(written, keys) ?: check_calls(jget(written, "calls"))
           ?: read_duration(reply, "delay_ms", written, "delay") ?: read_duration(reply, "pace_ms", written, "pace");
}

Error *provider_add_script(json_t *model, const char *dir, const char *agent) {
    AUTO(char) path = path_join(dir, jstr(model, "model"));
    AUTO(json_t) script = NULL;
    Error *err = yaml_file_load(path, &script);
    if (err)
        return error_wrap(err, "read the scripted replies");
    if (!json_array_size(jget(script, agent)))
        return error_remedy(error_new(ERR_INVALID, "%s has no list of replies for the agent %s", path, agent),
                            "add one, such as: %s: [Hello]", agent);
    json_t *replies = json_array();
    json_object_set_new(model, "replies", replies);
    json_object_set_new(model, "price", json_pack("{s:i, s:i}", "input", 0, "output", 0));
    EACH_ITEM(jget(script, agent), written) {
        json_t *reply = json_object();
        json_array_append_new(replies, reply);
        err = err
                  ?: error_wrap(read_reply(reply, written), "%s: reply %zu of %s", path, written_index + 1,
                                agent);
    }
    return err;
}

/* A later take of the same request replaces an earlier one, so recording again brings a folder up to date. */
static Error *read_record(json_t *recording, json_t *takes, const char *line) {
    AUTO(json_t) record = NULL;
    Error *err = json_parse(line, strlen(line), &record);
    const char *key = jstr(record, "key");
    if (err || !key || !jstr(jget(record, "reply"), "text"))
        return err ?: error_new(ERR_INVALID, "not a recorded model call");
    if (!jstr_is(takes, key, jstr(record, "take")))
        json_object_set_new(recording, key, json_array());
    json_object_set(takes, key, jget(record, "take"));
    json_array_append(jget(recording, key), jget(record, "reply"));
    return NULL;
}

Error *provider_add_recording(json_t *model, const char *dir, const char *agent) {
    AUTO(char) path = xformat("%s/%s.jsonl", dir, agent);
    AUTO_BUF text = {0};
    Error *err = file_read(path, 1024 * MIB, &text);
    if (err)
        return error_remedy(error_wrap(err, "read the recording"), "make one with --record %s", dir);
    AUTO(json_t) takes = json_object();
    json_t *recording = json_object();
    json_object_set_new(model, "recording", recording);
    json_object_set_new(model, "protocol", json_string("replay"));
    json_object_del(model, "base_url");
    size_t number = 1;
    for (char *rest = text.data, *line; !err && (line = strsep(&rest, "\n")); number++)
        if (!text_is_blank(line))
            err = error_wrap(read_record(recording, takes, line), "%s:%zu", path, number);
    return err;
}
