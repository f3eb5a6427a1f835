#include "agentd/egress/verdict.h"

static const char *const verdict_names[] = {
    [VERDICT_ALLOWED] = "allowed",   [VERDICT_GIVEN] = "given",      [VERDICT_APPROVED] = "approved",
    [VERDICT_ASKED] = "asked",       [VERDICT_UNLISTED] = "refused", [VERDICT_DENIED] = "denied",
    [VERDICT_DECLINED] = "declined", [VERDICT_PRIVATE] = "private",  [VERDICT_AGENT] = "agent",
};

const char *verdict_name(Verdict verdict) {
    return verdict_names[verdict];
}

Verdict verdict_of_name(const char *name) {
    for (Verdict verdict = 0; verdict < COUNT(verdict_names); verdict++)
        if (text_is(name, verdict_names[verdict]))
            return verdict;
    return VERDICT_UNLISTED;
}

static const char *cause_of(Verdict verdict) {
    switch (verdict) {
    case VERDICT_DENIED:
        return "network.deny covers it";
    case VERDICT_DECLINED:
        return "the user did not allow it";
    case VERDICT_PRIVATE:
        return "it is at a loopback, private or link-local address";
    case VERDICT_AGENT:
        return "it is the private API of an agent of this swarm";
    default:
        return "the agent's network policy does not list it";
    }
}

Error *verdict_refusal(const EgressPolicy *policy, const Destination *destination, Verdict verdict) {
    Error *err = error_new(ERR_FORBIDDEN, "the connection to %s was refused: %s",
                           destination_text(destination).text, cause_of(verdict));
    err = error_code(err, REFUSAL_CODE);
    if (verdict == VERDICT_AGENT)
        return error_remedy(err, "no line allows that; to give an agent work, list it in `sub_agents`");
    if (verdict == VERDICT_DENIED)
        return error_remedy(err, "to allow it, take the line that covers it out of `network.deny` in the "
                                 "agentfile, and run `swarmctl up`");
    /* A mapping replaces the default, so the line must keep what that allows. */
    return error_remedy(
        err, "to allow it, add `network: {allow: [%s\"%s\"]}` to the agentfile, and run `swarmctl up`",
        policy->allows_public || policy->is_direct ? "public, " : "", egress_allow_entry(destination).text);
}

bool refusal_is_of_private_address(const Error *err) {
    return err && text_is(err->code, REFUSAL_CODE) && text_ends_with(err->message, cause_of(VERDICT_PRIVATE));
}
