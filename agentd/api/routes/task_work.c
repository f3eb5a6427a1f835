/* Between agents: the front door's requests to the agent that does a Task. See agentd/tasks/worker.h. */
#include "agentd/api/route.h"
#include "agentd/tasks/folder.h"
#include "agentd/tasks/worker.h"
#include "lib/net/body_pipe.h"

static Op *action_start(Request *request, Then then) {
    WorkAction action = 0;
    while (action < WORK_ACTIONS && !text_is(work_action_names[action], request->params[0]))
        action++;
    if (action == WORK_ACTIONS)
        return op_return(error_new(ERR_NOT_FOUND, "there is no action \"%s\"", request->params[0]), NULL,
                         then);
    WorkRequest work = {0};
    Error *err = rows_read(&work_request_rows, request->body, &work);
    if (err)
        return op_return(err, NULL, then);
    exchange_watch_hangup(request->exchange);
    Op *op = worker_serve_start(request->agent, action, &work, then);
    rows_clear(&work_request_rows, &work);
    return op;
}

static void unpacked(Error *err, json_t *results, void *op) {
    op_finish(op, err, json_incref(json_array_get(results, 0)));
    json_decref(results);
}

static Op *materials_start(Request *request, Then then) {
    static const OpType type = {.size = sizeof(Op)};
    int ends[2];
    Error *err = worker_check(request->agent, request->params[0]) ?: body_pipe_open(ends);
    if (err)
        return op_return(err, NULL, then);
    Op *op = op_new(&type, then), *all = op_all(true, (Then){op, unpacked, op});
    folder_unpack_start(request->agent, request->params[0], ends[0], op_all_slot(all));
    body_receive_start(request->exchange, ends[1], op_all_slot(all));
    return op;
}

static Op *write_outputs(void *user, int fd, Then then) {
    Request *request = user;
    return worker_outputs_start(request->agent, request->params[0], exchange_query(request->exchange, "path"),
                                fd, then);
}

static Op *outputs_start(Request *request, Then then) {
    Error *err = worker_check(request->agent, NULL);
    if (err)
        return op_return(err, NULL, then);
    return body_send_start(request->exchange, "application/octet-stream", NULL, write_outputs, request, then);
}

static const Route action_route = {"POST", "/task-work/{action}", ALLOW_ADMIN, .start = action_start};
static const Route materials_route = {"PUT", "/task-files/{id}", ALLOW_ADMIN, .streams_body = true,
                                      .start = materials_start};
static const Route outputs_route = {"GET", "/task-files/{id}", ALLOW_ADMIN, .start = outputs_start};
TABLE_ROW(routes, action_route);
TABLE_ROW(routes, materials_route);
TABLE_ROW(routes, outputs_route);
