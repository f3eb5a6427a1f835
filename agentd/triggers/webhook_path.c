#include "agentd/triggers/webhook_path.h"

char *webhook_path(const WebhookConfig *webhook, const char *first_agent) {
    if (text_is(webhook->agent, first_agent))
        return xformat(WEBHOOK_PREFIX "%s", webhook->endpoint);
    return xformat("/agents/%s" WEBHOOK_PREFIX "%s", webhook->agent, webhook->endpoint);
}

bool webhook_is_at(const WebhookConfig *webhook, const char *path) {
    path = text_after(text_after(path, "/agents/"), webhook->agent) ?: path;
    const char *spellings[] = {path, text_after(path, WEBHOOK_PREFIX)};
    for (size_t i = 0; i < COUNT(spellings); i++) {
        const char *rest = text_after(spellings[i], webhook->endpoint);
        if (text_is(rest, "") || text_is(rest, "/"))
            return true;
    }
    return false;
}
