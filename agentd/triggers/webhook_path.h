/* Where the front door serves a webhook. */
#pragma once

#include "lib/spec/settings.h"

#define WEBHOOK_PREFIX "/webhooks"

/* A path that no other route can take from it. The caller frees it. */
MUST_USE char *webhook_path(const WebhookConfig *webhook, const char *first_agent);
/* Whether `path` is its endpoint, with or without /agents/NAME and the prefix before that. */
bool webhook_is_at(const WebhookConfig *webhook, const char *path);
