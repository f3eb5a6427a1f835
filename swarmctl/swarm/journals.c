#include "swarmctl/swarm/journals.h"

#include "lib/spec/journal.h"
#include "swarmctl/swarm/health.h"
#include "swarmctl/terminal/output.h"

void journals_report(const Pool *pool, const Pool *before, const Outcomes *outcomes) {
    if (!before || !text_is(before->runtime, pool->runtime))
        return;
    AUTO_STATUSES statuses = {0};
    error_free(health_refresh(pool, &statuses));
    bool any_damaged = false;
    EACH_OF(statuses, status) {
        const AgentOutcome *done = MAP_FIND(*outcomes, status->name);
        bool is_damaged = text_is(status->error_code, JOURNAL_DAMAGED);
        bool has_started = done && (done->outcome == OUTCOME_STARTED || done->outcome == OUTCOME_REPLACED);
        if (is_damaged && done &&
            done->outcome == OUTCOME_UNCHANGED) /* the others said so when they were ready */
            output(stderr, YELLOW, "warning: %s is not healthy: %s\n", status->name, status->error);
        if (has_started && status->has_new_journal && pool_agent(before, status->name))
            output(
                stderr, YELLOW,
                "warning: the folder or volume with the journal of %s is gone, so it has begun a new one\n",
                status->name);
        any_damaged = any_damaged || is_damaged;
    }
    if (any_damaged)
        output_progress("  try: " JOURNAL_DAMAGED_REMEDY);
}
