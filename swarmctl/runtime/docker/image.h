/* The images that containers start from. */
#pragma once

#include "swarmctl/runtime/docker/engine.h"

/* Gives the name of the image that holds this agentd, and imports it if the engine lacks it. */
Op *image_own_start(Then then);
/* Whether this machine has all that goes into it. The caller frees the name. */
MUST_USE Error *image_own_name(char **name);

/* Gives the id of the image `reference` with `packages` ({apt, pip, npm}, or NULL) added. Pulls and builds
 * only what the engine lacks. */
Op *image_foreign_start(const char *reference, const json_t *packages, Then then);

/* For tools that run programs, where the host's cannot be had. */
#define IMAGE_WITH_PROGRAMS "python:3.12-slim"
bool image_has_packages(const json_t *packages);
/* The header with the user's credentials, if any, for the image's registry. The caller owns it. */
json_t *image_registry_headers(const char *reference);

/* The parts of "[REGISTRY/]NAME[:TAG][@DIGEST]": {registry, repository, tag}. The caller owns them. */
MUST_USE Error *image_reference_parse(const char *reference, json_t **parts);

/* POSTs to `path`, whose reply is a stream of progress that may end in failure. Shows the progress under
 * `title`, unless that is NULL. */
Op *image_progress_start(const HttpRequest *request, const char *path, const char *title, Then then);
