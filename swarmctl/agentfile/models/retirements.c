#include "swarmctl/agentfile/models/retirements.h"

#include "lib/base/embed.h"
#include "swarmctl/agentfile/models/parts.h"

/* By provider, then by exact or plain name: {on, successor}. The dates are from LiteLLM (1.99 and 1.115) and
 * Anthropic's SDK. The successor is our suggestion: a current model of about the same class. */
EMBED(retirements_json, "swarmctl/agentfile/models/retirements.json");

static const json_t *table(void) {
    static json_t *retirements;
    return retirements = retirements ?: json_loads(retirements_json, 0, NULL);
}

bool retirement_is_listed(const char *name) {
    EACH_MEMBER(table(), provider, rows)
        if (jget(rows, name))
            return true;
    return false;
}

static bool has_come(const char *date) {
    char today[sizeof "2000-01-01"];
    struct tm parts;
    strftime(today, sizeof today, "%F", gmtime_r(&(time_t){clock_unix_ms() / 1000}, &parts));
    return strcmp(date, today) <= 0;
}

void retirement_check(Loader *loader, const json_t *choice, const json_t *written) {
    if (provider_stated_address(choice))
        return; /* another server keeps its own list */
    const char *provider = jstr(choice, "provider"), *model = jstr(choice, "model");
    const json_t *rows = jget(table(), provider_preset_name(provider));
    AUTO(char) plain = model_plain_name(model);
    const json_t *row = jget(rows, model) ?: jget(rows, plain);
    const char *date = jstr(row, "on");
    if (date)
        report_value(loader, PROBLEM_WARNING, written, "%s/%s %s on %s; its successor is %s/%s", provider,
                     model, has_come(date) ? "was retired" : "will be retired", date, provider,
                     jstr(row, "successor"));
}
