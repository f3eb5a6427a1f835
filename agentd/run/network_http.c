#include "agentd/run/network_http.h"

#include "agentd/egress/dial.h"
#include "agentd/run/network_internal.h"
#include "lib/base/sequence.h"

enum { LOOK_UP_TIMEOUT_MS = 30000 };

typedef struct {
    Sequence sequence;
    Dial dial;
    HttpRequest request; /* it owns what this points to */
    Buf body;
    HttpRoute *route_out;
} Outgoing;

static Origin origin_of(const NetworkAccess *access) {
    Origin origin = {0};
    snprintf(origin.token, sizeof origin.token, "%s", access->owner ?: "");
    return origin;
}

static Op *decide(void *self) {
    Outgoing *outgoing = self;
    Dial *dial = &outgoing->dial;
    Error *err = destination_of_url(outgoing->request.url, &dial->destination);
    if (err)
        return sequence_end(self, err, NULL);
    return egress_decide_exempt_start(dial->egress, &dial->origin, &dial->destination,
                                      (Exemption){dial->is_given, dial->allowed}, NEXT(self));
}

static Op *find_route(void *self) {
    Outgoing *outgoing = self;
    Dial *dial = &outgoing->dial;
    dial->reaches_private = json_is_true(outgoing->sequence.last);
    return op_limit(dial_start(dial, NEXT(self)), outgoing->request.timeout_ms ?: LOOK_UP_TIMEOUT_MS,
                    error_new(ERR_TIMEOUT, "the look-up of %s took too long", dial->destination.host));
}

static Op *give_route(void *self) {
    Outgoing *outgoing = self;
    *outgoing->route_out = outgoing->dial.route;
    return NULL;
}

/* The request's callbacks expect the user of the caller's Then. */

static void *user_of(const Outgoing *outgoing) {
    return outgoing->sequence.op.then.user;
}

static Error *pass_head(const json_t *head, void *self) {
    return ((Outgoing *)self)->request.on_head(head, user_of(self));
}

static Error *pass_data(const char *data, size_t length, void *self) {
    return ((Outgoing *)self)->request.on_data(data, length, user_of(self));
}

static Error *pass_event(const SseEvent *event, void *self) {
    return ((Outgoing *)self)->request.on_event(event, user_of(self));
}

static void pass_handle(CURL *curl, void *self) {
    ((Outgoing *)self)->request.configure(curl, user_of(self));
}

static Op *send_request(void *self) {
    Outgoing *outgoing = self;
    HttpRequest request = outgoing->request;
    request.route = &outgoing->dial.route;
    request.on_head = request.on_head ? pass_head : NULL;
    request.on_data = request.on_data ? pass_data : NULL;
    request.on_event = request.on_event ? pass_event : NULL;
    request.configure = request.configure ? pass_handle : NULL;
    return http_start(&request, NEXT(self));
}

static void outgoing_clear(void *self) {
    Outgoing *outgoing = self;
    const HttpRequest *request = &outgoing->request;
    dial_clear(&outgoing->dial);
    const char *texts[] = {request->method, request->url, request->bearer, request->content_type};
    for (size_t i = 0; i < COUNT(texts); i++)
        free((char *)texts[i]);
    json_decref((json_t *)request->headers);
    json_decref((json_t *)request->json);
    json_decref((json_t *)outgoing->dial.allowed);
    buf_clear(&outgoing->body);
}

static Outgoing *outgoing_new(const NetworkAccess *access, const HttpRequest *request, Then then) {
    Outgoing *outgoing = sequence_new(sizeof *outgoing, outgoing_clear, then);
    HttpRequest *copy = &outgoing->request;
    *copy = *request;
    copy->method = xstrdup(request->method);
    copy->url = xstrdup(request->url ?: "");
    copy->bearer = xstrdup(request->bearer);
    copy->content_type = xstrdup(request->content_type);
    copy->headers = json_copy((json_t *)request->headers);
    copy->json = json_share(request->json);
    if (request->body) {
        outgoing->body = *request->body;
        *request->body = (Buf){0};
        copy->body = &outgoing->body;
    }
    const json_t *allowed = access->allow_private_ips;
    outgoing->dial = (Dial){.egress = agent_egress(access->agent),
                            .user = &outgoing->sequence.op,
                            .origin = origin_of(access),
                            .is_plain_http = !strncasecmp(copy->url, "http:", strlen("http:")),
                            .is_given = access->is_given,
                            .allowed = json_is_false(allowed) ? NULL : json_share(allowed)};
    return outgoing;
}

Op *network_http_start(const NetworkAccess *access, const HttpRequest *request, Then then) {
    static Step *const steps[] = {decide, find_route, send_request, NULL};
    return sequence_run(outgoing_new(access, request, then), steps);
}

Op *network_route_start(const NetworkAccess *access, const char *url, HttpRoute *out, Then then) {
    static Step *const steps[] = {decide, find_route, give_route, NULL};
    Outgoing *outgoing = outgoing_new(access, &(HttpRequest){.url = url}, then);
    outgoing->route_out = out;
    return sequence_run(outgoing, steps);
}

void network_note_denial(const NetworkAccess *access, const Destination *destination, const Error *refusal) {
    Origin origin = origin_of(access);
    network_note(network_of(access->agent), &origin, destination, VERDICT_DENIED, refusal);
}
