#include "swarmctl/client/client.h"
#include "swarmctl/terminal/output.h"

/* A bare number means seconds elsewhere; here that slip would remove nearly everything. */
static Error *parse_age(const char *text, uint64_t *ms) {
    Error *err = text ? error_wrap(duration_parse(text, ms), "--older-than") : NULL;
    if (text && (err || !*ms || text[strspn(text, "0123456789. ")]))
        return err;
    return error_remedy(error_new(ERR_INVALID, "prune needs --older-than, with a unit"),
                        "swarmctl prune --older-than 30d");
}

static Error *prune(const json_t *args) {
    AUTO_CLIENT client = {0};
    AUTO(json_t) removed = NULL;
    uint64_t age_ms = 0;
    Error *err = parse_age(jstr(args, "older-than"), &age_ms) ?: client_open(&client, args);
    AUTO(json_t) body =
        json_pack("{s:f, s:b}", "older_than_s", (double)age_ms / 1000, "audit", jbool(args, "audit"));
    if ((err = err ?: client_call(&client, NULL, body, &removed, "/prune")))
        return err;
    long long count = jint(removed, "runs");
    if (jbool(args, "json"))
        output_json(removed);
    else
        output(stdout, PLAIN, "removed %lld run%s\n", count, count == 1 ? "" : "s");
    return NULL;
}

static const Flag flags[] = {
    {"older-than", 0, "DURATION", "The age of the trees to remove, such as 30d", false},
    {"audit", 0, NULL, "Erase the audit trail of that age as well", false},
    {0},
};

static const Verb prune_verb = {
    .name = "prune",
    .help = "Remove old finished runs from the journals",
    .details = "Only whole trees that have ended are removed. This cannot be undone.",
    .group = GROUP_ADMIN,
    .flags = {flags},
    .run = prune,
};
TABLE_ROW(verbs, prune_verb);
