/* Many agents need the same image, which is made once. */
#include "swarmctl/runtime/engine/image.h"

Recipe image_recipe_of(const Workload *workload, const Component *component, const char *for_programs) {
    if (!component->tools || component->image)
        return (Recipe){.base = component->image};
    Recipe recipe = {.base = workload->image};
    EACH_MEMBER(workload->packages, installer, names)
        if (json_array_size(names))
            recipe.packages = workload->packages;
    if (!recipe.base && recipe.packages)
        recipe.base = IMAGE_WITH_PROGRAMS;
    if (!recipe.base && component->tools->runs_programs)
        recipe.base = for_programs;
    return recipe;
}

static bool same_text(const char *a, const char *b) {
    return a == b || text_is(a, b);
}

static bool same_recipe(const Recipe *a, const Recipe *b) {
    return same_text(a->base, b->base) &&
           (a->packages == b->packages || json_equal(a->packages, b->packages)) &&
           same_text(a->registry, b->registry) && same_text(a->home, b->home) &&
           same_text(a->workspace, b->workspace) && same_text(a->skills, b->skills);
}

static const ImageOrder *first_like(const ImageOrders *orders, const ImageOrder *order) {
    const ImageOrder *first = orders->items;
    while (!same_recipe(&first->recipe, &order->recipe))
        first++;
    return first;
}

typedef struct {
    Sequence sequence;
    const ImageOrders *orders;
    ImageMake *make;
} Batch;

static Op *make_each_once(void *self) {
    Batch *batch = self;
    Op *all = op_all(true, NEXT(self));
    EACH_OF(*batch->orders, order)
        if (first_like(batch->orders, order) == order)
            batch->make(&order->recipe, order->image, op_all_slot(all));
    return all;
}

static Op *copy_to_the_rest(void *self) {
    Batch *batch = self;
    EACH_OF(*batch->orders, order) {
        const Image *made = first_like(batch->orders, order)->image;
        if (made == order->image)
            continue;
        text_set(&order->image->name, made->name);
        order->image->config = json_incref(made->config);
    }
    return NULL;
}

Op *image_orders_start(const ImageOrders *orders, ImageMake *make, Then then) {
    static Step *const steps[] = {make_each_once, copy_to_the_rest, NULL};
    Batch *batch = sequence_new(sizeof *batch, NULL, then);
    batch->orders = orders;
    batch->make = make;
    return sequence_run(batch, steps);
}
