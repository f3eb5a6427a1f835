#include "swarmctl/swarm/journals.h"

#include "lib/spec/journal.h"
#include "swarmctl/swarm/health.h"
#include "swarmctl/terminal/output.h"

void journals_report(const json_t *pool, const json_t *before, const json_t *outcomes) {
    AUTO(json_t) statuses = NULL;
    if (jstr_is(before, "runtime", jstr(pool, "runtime")))
        error_free(health_refresh(pool, &statuses));
    bool any_damaged = false;
    EACH_MEMBER(statuses, name, status) {
        bool is_damaged = jstr_is(jget(status, "error"), "code", JOURNAL_DAMAGED);
        bool has_started = jstr_is(outcomes, name, "started") || jstr_is(outcomes, name, "replaced");
        if (is_damaged && jstr_is(outcomes, name, "unchanged")) /* the others said so when they were ready */
            output(stderr, YELLOW, "warning: %s is not healthy: %s\n", name,
                   jstr(jget(status, "error"), "message"));
        if (has_started && jbool(status, "new_journal") && jget(jget(before, "agents"), name))
            output(
                stderr, YELLOW,
                "warning: the folder or volume with the journal of %s is gone, so it has begun a new one\n",
                name);
        any_damaged = any_damaged || is_damaged;
    }
    if (any_damaged)
        output_progress("  try: " JOURNAL_DAMAGED_REMEDY);
}
