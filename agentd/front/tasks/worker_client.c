#include "agentd/front/tasks/worker_client.h"

#include "agentd/api/route.h"
#include "agentd/front/members.h"
#include "agentd/run/config.h"
#include "agentd/store/journal.h"
#include "agentd/tasks/folder.h"
#include "agentd/tasks/log.h"
#include "agentd/tasks/work.h"
#include "agentd/toolhost/server.h"
#include "lib/net/body_pipe.h"
#include "lib/net/url.h"

enum { ORDER_TIMEOUT_MS = 60000 };

static Error *check_workspace(void) {
    if (jbool(server_config(), "programs"))
        return NULL;
    Error *err =
        error_new(ERR_CONFLICT, "%s was started with no workspace to run Tasks in", config_agent_name());
    return error_remedy(error_code(err, "no_workspace"), "create its first Task with swarmctl task create");
}

static Error *check_id(const char *id) {
    return id_is_valid(id) ? NULL : error_new(ERR_INVALID, "a Task run's id is 32 hex digits");
}

static Op *discard_start(const char *id, Then then) {
    Op *all = op_all(false, then);
    journal_write("DELETE FROM task_log WHERE id = ?", "s", id);
    journal_query_start(op_all_slot(all), "DELETE FROM task_work WHERE id = ?", "s", id);
    if (server_config())
        folder_remove_start(id, op_all_slot(all));
    return all;
}

static Op *obey(const char *action, const json_t *order, Then then) {
    const char *id = jstr(order, "id");
    if (text_is(action, "check"))
        return op_return(check_workspace(), json_object(), then);
    Error *err = text_is(action, "prepare") || text_is(action, "list") ? check_workspace() : NULL;
    err = err ?: check_id(id);
    if (err)
        return op_return(err, NULL, then);
    if (text_is(action, "prepare"))
        return folder_make_start(id, then);
    if (text_is(action, "list"))
        return folder_list_start(id, jget(order, "hashed"), then);
    if (text_is(action, "follow"))
        return work_follow_start(order, then);
    if (text_is(action, "log"))
        return task_log_read_start(id, jint(order, "from"), then);
    if (text_is(action, "discard"))
        return discard_start(id, then);
    return op_return(error_new(ERR_NOT_FOUND, "there is no action \"%s\"", action), NULL, then);
}

typedef struct {
    Op op;
    char *path;
    int fd;
} Sending;

static void send_verified(Error *err, json_t *taken, void *self) {
    Sending *sending = self;
    AUTO(json_t) sheet = taken;
    AUTO(json_t) files = json_array();
    EACH_ITEM(jget(sheet, "files"), file)
        if (!sending->path || jstr_is(file, "path", sending->path))
            json_array_append(files, file);
    if (!err && !jstr_is(sheet, "status", "completed"))
        err = error_new(ERR_CONFLICT, "only a Task run that has completed has outputs");
    if (!err && sending->path && !json_array_size(files))
        err = error_new(ERR_NOT_FOUND, "the Task has no output %s", sending->path);
    if (err || op_stopped(&sending->op)) {
        op_finish(&sending->op, err, NULL);
        return;
    }
    folder_send_start(jstr(sheet, "id"), files, !sending->path, sending->fd, THEN(sending, op_forward));
    sending->fd = -1;
}

static void sending_clear(void *self) {
    Sending *sending = self;
    fd_close(&sending->fd);
    free(sending->path);
}

static Op *own_outputs_start(const char *id, const char *path, int fd, Then then) {
    static const OpType type = {.size = sizeof(Sending), .clear = sending_clear};
    Sending *sending = op_new(&type, then);
    sending->path = xstrdup(path);
    sending->fd = fd;
    work_read_start(id, THEN(sending, send_verified));
    return &sending->op;
}

static bool is_self(const char *agent) {
    return text_is(agent, config_agent_name());
}

bool order_can_reach(const char *agent) {
    return is_self(agent) || jget(members(), agent);
}

/* Takes `source` and `sink`, of which at most one is not -1. */
static Op *send_to(const char *agent, HttpRequest request, int source, int sink, Then then) {
    if (!order_can_reach(agent)) {
        fd_close(&source);
        fd_close(&sink);
        return op_return(error_new(ERR_NOT_FOUND, "the agent %s is not in the swarm", agent), NULL, then);
    }
    AUTO(char) url = member_address(jget(members(), agent), &request);
    return source < 0 && sink < 0 ? http_json_start(&request, then)
                                  : body_request_start(&request, source, sink, then);
}

Op *order_start(const char *agent, const char *action, const json_t *order, Then then) {
    if (is_self(agent))
        return obey(action, order, then);
    AUTO(char) path = xformat("/task-work/%s", action);
    HttpRequest request = {.method = "POST", .url = path, .json = order, .timeout_ms = ORDER_TIMEOUT_MS};
    return send_to(agent, request, -1, -1, then);
}

Op *order_materials_start(const char *agent, const char *id, int fd, Then then) {
    if (is_self(agent))
        return folder_unpack_start(id, fd, then);
    AUTO(char) path = xformat("/task-files/%s", id);
    return send_to(agent, (HttpRequest){.method = "PUT", .url = path, .content_type = "application/zip"}, fd,
                   -1, then);
}

Op *order_outputs_start(const char *agent, const char *id, const char *path, int fd, Then then) {
    if (is_self(agent))
        return own_outputs_start(id, path, fd, then);
    AUTO(char) escaped = path ? url_escape(path) : NULL;
    AUTO(char) url = xformat("/task-files/%s%s%s", id, path ? "?path=" : "", escaped ?: "");
    return send_to(agent, (HttpRequest){.url = url}, -1, fd, then);
}

static Op *order_route_start(Request *request, Then then) {
    exchange_watch_hangup(request->exchange);
    return obey(request->params[0], request->body, then);
}

static void unpacked(Error *err, json_t *results, void *op) {
    op_finish(op, err, json_incref(json_array_get(results, 0)));
    json_decref(results);
}

static Op *materials_route_start(Request *request, Then then) {
    static const OpType type = {.size = sizeof(Op)};
    int ends[2];
    Error *err = check_workspace() ?: check_id(request->params[0]) ?: body_pipe_open(ends);
    if (err)
        return op_return(err, NULL, then);
    Op *op = op_new(&type, then), *all = op_all(true, (Then){op, unpacked, op});
    folder_unpack_start(request->params[0], ends[0], op_all_slot(all));
    body_receive_start(request->exchange, ends[1], op_all_slot(all));
    return op;
}

static Op *write_outputs(void *user, int fd, Then then) {
    Request *request = user;
    return own_outputs_start(request->params[0], exchange_query(request->exchange, "path"), fd, then);
}

static Op *outputs_route_start(Request *request, Then then) {
    Error *err = check_workspace();
    if (err)
        return op_return(err, NULL, then);
    return body_send_start(request->exchange, "application/octet-stream", NULL, write_outputs, request, then);
}

static const Route order_route = {"POST", "/task-work/{action}", ALLOW_ADMIN, .start = order_route_start};
static const Route materials_route = {"PUT", "/task-files/{id}", ALLOW_ADMIN, .streams_body = true,
                                      .start = materials_route_start};
static const Route outputs_route = {"GET", "/task-files/{id}", ALLOW_ADMIN, .start = outputs_route_start};
TABLE_ROW(routes, order_route);
TABLE_ROW(routes, materials_route);
TABLE_ROW(routes, outputs_route);
