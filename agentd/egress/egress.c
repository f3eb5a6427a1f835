#include "agentd/egress/egress.h"

#include "agentd/egress/authority.h"
#include "agentd/egress/dial.h"
#include "agentd/egress/entrance.h"
#include "agentd/egress/forward.h"
#include "agentd/egress/ports.h"
#include "agentd/egress/resolver.h"

typedef struct {
    Op op;
    Egress egress;
    Op *closing;
} Work;

static void work_clear(void *self) {
    Work *work = self;
    forwarder_free(work->egress.forwarder);
    authority_free(work->egress.authority);
    resolver_free(work->egress.resolver);
    spec_release((Spec *)work->egress.spec);
    op_finish(work->closing, NULL, NULL);
}

Egress *egress_new(const Spec *spec, Overseer overseer, int api_port, const char *state_dir) {
    static const OpType type = {.size = sizeof(Work), .clear = work_clear};
    Work *work = op_new(&type, DETACHED);
    work->egress = (Egress){.spec = spec_keep(spec),
                            .overseer = overseer,
                            .api_port = api_port,
                            .work = &work->op,
                            .resolver = resolver_new(),
                            .authority = authority_open(state_dir)};
    work->egress.entrances = entrances_new(&work->egress);
    ports_publish(&work->egress);
    http_set_mirror_authorities(spec->egress.mirror_authorities);
    return &work->egress;
}

void egress_apply(Egress *egress, const Spec *spec) {
    if (!egress)
        return;
    AUTO(Spec) previous = (Spec *)egress->spec;
    egress->spec = spec_keep(spec);
    http_set_mirror_authorities(spec->egress.mirror_authorities);
    dials_review(egress);
    entrances_apply(egress->entrances);
}

static void keep_waiting(void *self) {
}

Op *egress_close_start(Egress *egress, Then then) {
    static const OpType type = {.size = sizeof(Op), .cancel = keep_waiting};
    Work *work = (Work *)egress->work;
    entrances_free(MOVE(egress->entrances));
    work->closing = op_new(&type, then);
    op_finish(&work->op, NULL, NULL);
    return work->closing;
}

const EgressPolicy *egress_policy(const Egress *egress) {
    return &egress->spec->egress;
}

const Overseer *egress_overseer(const Egress *egress) {
    return &egress->overseer;
}

const char *egress_authority_pem(const Egress *egress) {
    return authority_certificate(egress->authority);
}
