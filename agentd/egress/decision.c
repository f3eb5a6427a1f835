#include "agentd/egress/decision.h"

#include "agentd/egress/egress.h"
#include "lib/base/sequence.h"
#include "lib/net/address.h"

Error *egress_refuse(Egress *egress, const Origin *origin, const Destination *destination, Verdict verdict) {
    const Overseer *overseer = egress_overseer(egress);
    Error *refusal = verdict_refusal(egress_policy(egress), destination, verdict);
    overseer->note(overseer->user, origin, destination, verdict, refusal);
    return refusal;
}

void egress_note_allowed(Egress *egress, const Origin *origin, const Destination *destination,
                         bool is_given) {
    const Overseer *overseer = egress_overseer(egress);
    EgressVerdict judged = egress_policy_judge(egress_policy(egress), destination);
    Verdict verdict = judged == EGRESS_ASK ? VERDICT_APPROVED : VERDICT_ALLOWED;
    if (is_given && (judged == EGRESS_ASK || judged == EGRESS_UNLISTED))
        verdict = VERDICT_GIVEN;
    overseer->note(overseer->user, origin, destination, verdict, NULL);
}

typedef struct {
    Sequence sequence;
    Egress *egress;
    Origin origin;
    Destination destination;
    Exemption exemption;
} Decision;

static bool is_plainly_private(const Destination *destination) {
    return destination_is_loopback(destination) ||
           (destination_is_address(destination) && !address_is_public(destination->host));
}

static EgressVerdict judge(const Decision *decision) {
    const EgressPolicy *policy = egress_policy(decision->egress);
    const Destination *destination = &decision->destination;
    if (decision->exemption.is_given)
        return egress_policy_judge_given(policy, destination);
    EgressVerdict verdict = egress_policy_judge(policy, destination);
    /* `allow_private_ips` only lifts the guard on addresses, which dial_start() then applies. */
    bool is_only_private = verdict == EGRESS_UNLISTED &&
                           (policy->allows_public || egress_rules_find(&policy->allow, destination));
    return is_only_private && decision->exemption.allow_private_ips ? EGRESS_PUBLIC : verdict;
}

/* It runs again after each answer, since the policy may have changed during the wait. */
static Op *decide(void *self) {
    Decision *decision = self;
    const Destination *destination = &decision->destination;
    EgressVerdict verdict = judge(decision);
    if (verdict == EGRESS_ASK && !json_is_true(decision->sequence.last)) {
        const Overseer *overseer = egress_overseer(decision->egress);
        return sequence_repeat(
            self, overseer->ask_start(overseer->user, &decision->origin, destination, NEXT(self)));
    }
    if (verdict != EGRESS_DENIED && verdict != EGRESS_UNLISTED)
        return sequence_end(self, NULL, json_boolean(verdict == EGRESS_ANY));
    Verdict why = is_plainly_private(destination) ? VERDICT_PRIVATE : VERDICT_UNLISTED;
    if (verdict == EGRESS_DENIED)
        why = VERDICT_DENIED;
    return sequence_end(self, egress_refuse(decision->egress, &decision->origin, destination, why), NULL);
}

Op *egress_decide_exempt_start(Egress *egress, const Origin *origin, const Destination *destination,
                               Exemption exemption, Then then) {
    static Step *const steps[] = {decide, NULL};
    Decision *decision = sequence_new(sizeof *decision, NULL, then);
    decision->egress = egress;
    decision->origin = *origin;
    decision->destination = *destination;
    decision->exemption = exemption;
    return sequence_run(decision, steps);
}

Op *egress_decide_start(Egress *egress, const Origin *origin, const Destination *destination, Then then) {
    return egress_decide_exempt_start(egress, origin, destination, (Exemption){0}, then);
}
