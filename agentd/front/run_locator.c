/* Every other agent is asked for the run at once, as the administrator. The request then goes to the first
 * that has it, in its caller's own name, so that agent decides what they may see. "Not found" is the answer
 * only if every agent has said so. */
#include "agentd/front/run_locator.h"

#include "agentd/front/forward.h"
#include "agentd/front/front_door.h"
#include "lib/spec/peer.h"

enum { FIND_TIMEOUT_MS = 5000 };

typedef struct {
    Op op;
    Request *request;
    size_t pending;
    bool is_found;
    json_t *others; /* the names of those that have said no */
    Error *failure; /* if it is not found */
} Search;

typedef struct {
    Search *search;
    char *agent;
} Asked;

static void fallback_ended(Error *err, json_t *result, void *user) {
    Search *search = user;
    op_finish(&search->op, err ? MOVE(search->failure) : NULL, result);
    error_free(err);
}

static void count_one(Search *search) {
    const Route *route = search->request->route;
    if (--search->pending || search->is_found || op_stopped(&search->op))
        return;
    if (route->fallback_start && error_is(search->failure, ERR_UNAVAILABLE))
        route->fallback_start(search->request, search->others, THEN(search, fallback_ended));
    else
        op_finish(&search->op, MOVE(search->failure), NULL);
}

/* An agent that hangs holds up only the runs that no other has. */
static void answered(Error *err, json_t *run, void *user) {
    Asked *asked = user;
    Search *search = asked->search;
    if (!err && !search->is_found && !op_stopped(&search->op)) {
        search->is_found = true;
        forward_start(search->request, asked->agent, THEN(search, op_forward));
    } else if (err && text_is(err->code, "run_not_found")) {
        json_array_append_new(search->others, json_string(asked->agent));
    } else if (err) {
        error_free(search->failure);
        search->failure =
            error_remedy(error_new(ERR_UNAVAILABLE, "no agent that answered has %s, and %s is out of reach",
                                   search->request->params[0], asked->agent),
                         "swarmctl status");
    }
    error_free(err);
    json_decref(run);
    free(asked->agent);
    free(asked);
    count_one(search);
}

static void search_clear(void *self) {
    Search *search = self;
    json_decref(search->others);
    error_free(search->failure);
}

Op *run_locator_forward_start(Request *request, Error *not_found, Then then) {
    static const OpType type = {.size = sizeof(Search), .clear = search_clear};
    Id trace_id = request_trace_id(request);
    if (!*trace_id.text)
        return op_return(not_found, NULL, then);
    Search *search = op_new(&type, then);
    search->request = request;
    search->pending = 1;
    search->others = json_array();
    search->failure = not_found;
    AUTO(char) path = xformat("/runs/%s", trace_id.text);
    EACH_OF(request->front->spec->agents, agent) {
        search->pending++;
        Asked *asked = xalloc(sizeof *asked);
        *asked = (Asked){search, xstrdup(agent->name)};
        HttpRequest get = {.url = path, .timeout_ms = FIND_TIMEOUT_MS};
        AUTO(char) url = peer_prepare_request(agent, &get);
        http_json_start(&get, (Then){&search->op, answered, asked});
    }
    count_one(search);
    return &search->op;
}
