#include "lib/spec/principal.h"

static const char *const prefixes[] = {[PRINCIPAL_USER] = "user:",
                                       [PRINCIPAL_WEBHOOK] = "user:webhook",
                                       [PRINCIPAL_PEER] = "peer:",
                                       [PRINCIPAL_MEMBER] = "member:",
                                       [PRINCIPAL_SCHEDULE] = "schedule:"};

Principal principal_of(const char *id) {
    if (text_after(id, "user:webhook/"))
        return (Principal){PRINCIPAL_WEBHOOK, id, text_after(id, "user:")};
    for (size_t kind = PRINCIPAL_USER; kind < COUNT(prefixes); kind++)
        if (kind != PRINCIPAL_WEBHOOK && text_after(id, prefixes[kind]))
            return (Principal){(PrincipalKind)kind, id, text_after(id, prefixes[kind])};
    return (Principal){PRINCIPAL_NOBODY, id ?: "", ""};
}

char *principal_id(PrincipalKind kind, const char *name) {
    return xformat("%s%s", prefixes[kind], name);
}
