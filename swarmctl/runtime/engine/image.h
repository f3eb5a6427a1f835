/* The images that containers start from. */
#pragma once

#include "swarmctl/runtime/engine/engine.h"
#include "swarmctl/runtime/plan.h"

/* Gives the name of the image that holds this agentd, and imports it if the engine lacks it. */
Op *image_own_start(Then then);
/* Whether this machine has all that goes into it. The caller frees the name. */
MUST_USE Error *image_own_name(char **name);

/* For tools that run programs, where the host's cannot be had. */
#define IMAGE_WITH_PROGRAMS "python:3.12-slim"

/* What an image is made from. Every member is optional. */
typedef struct {
    const char *base;
    const json_t *packages;
    /* In a cluster: where it is pushed, the folders that tools need in it, and a folder of Skills to copy. */
    const char *registry, *home, *workspace, *skills;
} Recipe;

/* What one of the workload's components runs in. `for_programs` is the base for tools that run programs and
 * name none. */
Recipe image_recipe_of(const Workload *workload, const Component *component, const char *for_programs);

/* Replaces `*image` with the recipe's. Both are borrowed until it is done. */
typedef Op *ImageMake(const Recipe *recipe, Image *image, Then then);
/* By id, for a recipe that has a base. Pulls and builds only what the engine lacks. */
ImageMake image_foreign_start;
/* The same, but it only looks, and leaves `*image` as it is if the engine lacks it. */
ImageMake image_foreign_find_start;

typedef struct {
    Recipe recipe;
    Image *image;
} ImageOrder;
typedef LIST_OF(ImageOrder) ImageOrders;
/* Fills each order's image, making equal recipes once. `orders` is borrowed until it is done. */
Op *image_orders_start(const ImageOrders *orders, ImageMake *make, Then then);

/* The header with the user's credentials, if any, for the image's registry. The caller owns it. */
json_t *image_registry_headers(const char *reference);

/* The parts of "[REGISTRY/]NAME[:TAG][@DIGEST]". */
typedef struct {
    char *registry, *repository, *tag;
} ImageReference;
MUST_USE Error *image_reference_parse(const char *reference, ImageReference *parts);
void image_reference_clear(ImageReference *parts);
#define AUTO_REFERENCE __attribute__((cleanup(image_reference_clear))) ImageReference

/* POSTs to `path`, whose reply is a stream of progress that may end in failure. Shows the progress under
 * `title`, unless that is NULL. */
Op *image_progress_start(const HttpRequest *request, const char *path, const char *title, Then then);
