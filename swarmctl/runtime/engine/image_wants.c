/* Many agents want the same image, which is made once. */
#include "swarmctl/runtime/engine/image.h"

json_t *image_recipe_of(const json_t *shape, const json_t *unit, const char *for_programs) {
    const json_t *source = jget(unit, "image") ? unit : shape;
    json_t *packages = NULL;
    EACH_MEMBER(jget(source, "packages"), kind, names)
        if (json_array_size(names))
            packages = jget(source, "packages");
    const char *usual = packages                                 ? IMAGE_WITH_PROGRAMS
                        : jbool(jget(unit, "tools"), "programs") ? for_programs
                                                                 : NULL;
    return json_pack("{s:s*, s:O*}", "base", jstr(source, "image") ?: usual, "packages", packages);
}

void image_want(json_t *wants, const json_t *recipe, json_t *user) {
    AUTO(char) key = json_compact(recipe);
    if (!jget(wants, key))
        jset(wants, key, json_pack("{s:O, s:[]}", "recipe", recipe, "users"));
    json_array_append(jget(jget(wants, key), "users"), user);
}

typedef struct {
    Op op;
    const json_t *users;
} Making;

static void made(Error *err, json_t *image, void *user) {
    Making *making = user;
    EACH_ITEM(err ? NULL : making->users, one)
        json_object_update(one, image);
    op_finish(&making->op, err, image);
}

Op *image_wants_start(const json_t *wants, ImageMake *make, Then then) {
    static const OpType type = {.size = sizeof(Making)};
    Op *all = op_all(true, then);
    EACH_MEMBER(wants, key, want) {
        Making *making = op_new(&type, op_all_slot(all));
        making->users = jget(want, "users");
        make(jget(want, "recipe"), THEN(making, made));
    }
    return all;
}
