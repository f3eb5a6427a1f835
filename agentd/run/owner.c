#include "agentd/run/owner.h"

#include "agentd/run/config.h"

/* A handoff carries question_scope(): the top run's agent, caller and thread, a line each. */
static char *line_at(const char *text) {
    return xstrndup(text, strcspn(text, "\n"));
}

char *run_owner(const json_t *accepted) {
    const char *first_line_end = strchr(jstr_or(accepted, "scope", ""), '\n');
    return line_at(first_line_end ? first_line_end + 1 : jstr_or(accepted, "caller", ""));
}

char *run_top_agent(const json_t *accepted) {
    return line_at(jstr_or(accepted, "scope", config_agent_name()));
}

char *run_top_thread(const json_t *accepted) {
    const char *scope = jstr_or(accepted, "scope", "");
    for (int line = 0; line < 2 && strchr(scope, '\n'); line++)
        scope = strchr(scope, '\n') + 1;
    return xstrdup(scope);
}
