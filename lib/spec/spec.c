#include "lib/spec/spec.h"

#include <ctype.h>

Error *spec_check(const json_t *spec) {
    if (jint(spec, "format") != SPEC_FORMAT)
        return error_remedy(error_new(ERR_INVALID,
                                      "the spec has format %lld, but this agentd reads format %d",
                                      (long long)jint(spec, "format"), SPEC_FORMAT),
                            "use the swarmctl that came with this agentd");
    if (!jstr(spec, "name") || !json_is_array(jget(spec, "callers")) ||
        !jstr(jget(jget(spec, "settings"), "model"), "protocol"))
        return error_new(ERR_INVALID, "the spec lacks its name, callers or settings.model");
    return NULL;
}

char *spec_peer_variable(const char *agent) {
    char *variable = xformat("AGENTFILE_PEER_%s_URL", agent);
    for (char *at = variable; *at; at++)
        *at = isalnum((unsigned char)*at) ? (char)toupper((unsigned char)*at) : '_';
    return variable;
}
