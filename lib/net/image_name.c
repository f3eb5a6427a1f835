#include "lib/net/image_name.h"

#include <ctype.h>

Error *image_name_check(const char *name) {
    bool valid = isalnum((unsigned char)*name) && !strstr(name, "..");
    for (const char *at = name; *at; at++)
        valid = valid && (isalnum((unsigned char)*at) || strchr("._-/:@", *at));
    if (valid)
        return NULL;
    return error_remedy(error_new(ERR_INVALID, "\"%s\" is not the name of an image", name),
                        "write it as NAME:TAG, such as python:3.12-slim");
}
