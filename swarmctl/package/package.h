/* An agent package: a ZIP with a manifest, `skills/NAME/…`, and `replies.yaml` for a scripted model. The
 * manifest is {format, name, agent: {agentfile keys}, models?, tasks?}, with no variable expanded. */
#pragma once

#include "lib/base/base.h"

enum { PACKAGE_FORMAT = 1 };
#define PACKAGE_MANIFEST "agent.yaml"
#define PACKAGE_SCRIPTED_MODEL "scripted/replies.yaml"

/* Packs an agent of `file` into the empty file `fd`. `options` are as for agentfile_load(), and `created` has
 * the Tasks that were made on the running swarm. */
MUST_USE Error *package_write(const char *file, const json_t *options, const char *name,
                              const json_t *created, int fd);

/* Unpacks a ZIP, or copies a folder, among the swarm's files. Gives its checked manifest, with that `dir` and
 * the manifest's own folder, `top`. The caller owns it. */
MUST_USE Error *package_open(const char *path, const char *swarm, json_t **manifest);
/* One line for each thing in it that reaches beyond the agent's own container. The caller owns the array. */
json_t *package_requests(const json_t *manifest);
/* Its entry for a pool's `changes.added`, as the agent `name`. The caller owns it. */
MUST_USE Error *package_install(const json_t *manifest, const char *name, const char *parent, json_t **added);

/* Calls `visit` with each text in `value` that names a model, which it may change. */
void package_visit_models(json_t *value, void (*visit)(json_t *text, void *user), void *user);
