/* The images that containers start from. */
#pragma once

#include "swarmctl/runtime/engine/engine.h"

/* Gives the name of the image that holds this agentd, and imports it if the engine lacks it. */
Op *image_own_start(Then then);
/* Whether this machine has all that goes into it. The caller frees the name. */
MUST_USE Error *image_own_name(char **name);

/* For tools that run programs, where the host's cannot be had. */
#define IMAGE_WITH_PROGRAMS "python:3.12-slim"

/* What `unit`, a shape or one of its sidecars, runs in: {base?, packages?: {apt, pip, npm}}. `for_programs`
 * is the base for tools that run programs and name none. The caller owns the recipe. */
json_t *image_recipe_of(const json_t *shape, const json_t *unit, const char *for_programs);

/* Gives a recipe's {image, image_config?}; the second is the engine's `Config`. */
typedef Op *ImageMake(const json_t *recipe, Then then);
/* As an id, for a recipe that has a base. Pulls and builds only what the engine lacks. */
ImageMake image_foreign_start;
/* The same, but it only looks: for one that the engine lacks, it gives {}. */
ImageMake image_foreign_find_start;

/* Notes in `wants`, an object, that `user` awaits the image of `recipe`. */
void image_want(json_t *wants, const json_t *recipe, json_t *user);
/* Makes each one, and sets those in its users. `wants` is borrowed until it is done. */
Op *image_wants_start(const json_t *wants, ImageMake *make, Then then);

/* The header with the user's credentials, if any, for the image's registry. The caller owns it. */
json_t *image_registry_headers(const char *reference);

/* The parts of "[REGISTRY/]NAME[:TAG][@DIGEST]": {registry, repository, tag}. The caller owns them. */
MUST_USE Error *image_reference_parse(const char *reference, json_t **parts);

/* POSTs to `path`, whose reply is a stream of progress that may end in failure. Shows the progress under
 * `title`, unless that is NULL. */
Op *image_progress_start(const HttpRequest *request, const char *path, const char *title, Then then);
