#include "agentd/front/tasks/worker_client.h"

#include "agentd/tasks/folder.h"
#include "lib/net/body_pipe.h"
#include "lib/net/url.h"

enum { ASK_TIMEOUT_MS = 60000 };

bool worker_client_can_reach(const FrontDoor *front, const char *agent) {
    return front_door_hosts(front, agent) || front_door_forwards_to(front, agent);
}

/* Takes `source` and `sink`, of which at most one is not -1. */
static Op *send_to(FrontDoor *front, const char *agent, HttpRequest request, int source, int sink,
                   Then then) {
    AUTO(char) url = front_door_address(front, agent, &request);
    if (!url) {
        fd_close(&source);
        fd_close(&sink);
        return op_return(error_new(ERR_NOT_FOUND, "the agent %s is not in the swarm", agent), NULL, then);
    }
    return source < 0 && sink < 0 ? http_json_start(&request, then)
                                  : body_request_start(&request, source, sink, then);
}

Op *worker_client_ask_start(FrontDoor *front, const char *agent, WorkAction action,
                            const WorkRequest *request, Then then) {
    if (front_door_hosts(front, agent))
        return worker_serve_start(front->agent, action, request, then);
    AUTO(char) path = xformat("/task-work/%s", work_action_names[action]);
    AUTO(json_t) body = rows_write(&work_request_rows, request);
    HttpRequest post = {.method = "POST", .url = path, .json = body, .timeout_ms = ASK_TIMEOUT_MS};
    return send_to(front, agent, post, -1, -1, then);
}

Op *worker_client_materials_start(FrontDoor *front, const char *agent, const char *id, int fd, Then then) {
    if (front_door_hosts(front, agent))
        return folder_unpack_start(front->agent, id, fd, then);
    AUTO(char) path = xformat("/task-files/%s", id);
    HttpRequest put = {.method = "PUT", .url = path, .content_type = "application/zip"};
    return send_to(front, agent, put, fd, -1, then);
}

Op *worker_client_outputs_start(FrontDoor *front, const char *agent, const char *id, const char *path, int fd,
                                Then then) {
    if (front_door_hosts(front, agent))
        return worker_outputs_start(front->agent, id, path, fd, then);
    AUTO(char) escaped = path ? url_escape(path) : NULL;
    AUTO(char) url = path ? xformat("/task-files/%s?path=%s", id, escaped) : xformat("/task-files/%s", id);
    return send_to(front, agent, (HttpRequest){.url = url}, -1, fd, then);
}
