#include "agentd/run/remote/update.h"

static void read_message(const json_t *json, RemoteMessage *message) {
    message->is_present = json != NULL;
    message->is_from_agent = a2a_is_from_agent(json);
    message->id = jstr(json, "messageId");
    a2a_add_parts(&message->text, jget(json, "parts"));
}

/* Google's ADK sends each delta in place of the one before, and marks the update, the artifact or the part.
 */
static bool is_marked_as_delta(const json_t *json) {
    return jbool(jget(json, "metadata"), "adk_partial");
}

/* It also puts the agent's thoughts and tool calls among the parts. */
static RemotePartKind kind_of_part(const json_t *json) {
    const json_t *metadata = jget(json, "metadata");
    const char *type = jstr(metadata, "adk_type");
    if (text_is(type, "function_response"))
        return REMOTE_PART_TOOL_RESULT;
    bool is_working = jbool(metadata, "adk_thought") || text_after(type, "function_");
    return is_working ? REMOTE_PART_WORKING : REMOTE_PART_ANSWER;
}

static void read_artifact(const json_t *json, bool is_delta, RemoteArtifact *artifact) {
    artifact->id = jstr(json, "artifactId");
    is_delta = is_delta || is_marked_as_delta(json);
    const json_t *parts = jget(json, "parts");
    artifact->parts.items = xalloc(json_array_size(parts) * sizeof(RemotePart));
    EACH_ITEM(parts, given) {
        RemotePart *part = &artifact->parts.items[artifact->parts.count++];
        part->kind = kind_of_part(given);
        part->is_text = jstr(given, "text") != NULL;
        part->is_delta = is_delta || is_marked_as_delta(given);
        AUTO(json_t) alone = json_pack("[O]", given);
        a2a_add_parts(&part->text, alone);
    }
}

static void read_status(const json_t *json, RemoteUpdate *update) {
    const json_t *status = jget(json, "status"), *history = jget(json, "history");
    const json_t *last = json_array_get(history, json_array_size(history) - 1);
    update->state = a2a_state_of(jstr(status, "state"));
    read_message(jget(status, "message"), &update->status_message);
    if (a2a_is_from_agent(last))
        read_message(last, &update->last_message);
}

Error *remote_update_read(const json_t *result, RemoteUpdate *out) {
    const json_t *json = a2a_unwrap(result, &out->kind);
    if (!json)
        return error_new(ERR_FAILED, "it sent something that is no task, message or update");
    out->task_id = jstr(json, out->kind == A2A_TASK ? "id" : "taskId");
    out->context_id = jstr(json, "contextId");
    if (out->kind == A2A_MESSAGE) {
        read_message(json, &out->last_message);
    } else if (out->kind == A2A_ARTIFACT_UPDATE) {
        out->appends = jbool(json, "append");
        read_artifact(jget(json, "artifact"), is_marked_as_delta(json), LIST_ADD(out->artifacts));
    } else {
        read_status(json, out);
    }
    if (out->kind == A2A_TASK)
        EACH_ITEM(jget(json, "artifacts"), artifact)
            read_artifact(artifact, false, LIST_ADD(out->artifacts));
    return NULL;
}

bool remote_update_find(const json_t *page, const char *message_id, RemoteUpdate *out) {
    const json_t *found = NULL;
    EACH_ITEM(jget(page, "tasks"), task)
        EACH_ITEM(jget(task, "history"), message)
            if (jstr_is(message, "messageId", message_id))
                found = task;
    *out = (RemoteUpdate){
        .kind = A2A_TASK, .task_id = jstr(found, "id"), .context_id = jstr(found, "contextId")};
    return found;
}

void remote_update_clear(RemoteUpdate *update) {
    buf_clear(&update->status_message.text);
    buf_clear(&update->last_message.text);
    EACH_OF(update->artifacts, artifact) {
        EACH_OF(artifact->parts, part)
            buf_clear(&part->text);
        free(artifact->parts.items);
    }
    free(update->artifacts.items);
}
