/* agentd routes: every route, and who may use it. */
#include <stdio.h>

#include "agentd/api/route.h"
#include "agentd/launch/launch.h"

static Error *list_routes(int argc, char **argv) {
    static const char *const names[] = {"assigned", "peer", "member", "admin", "user", "anyone"};
    EACH_ROW(Route, routes, route) {
        printf("%s %s", route->method, route->path);
        for (size_t bit = 0; bit < COUNT(names); bit++)
            if (route->access & 1U << bit)
                printf(" %s", names[bit]);
        puts(route->front_only ? " (front door)" : "");
    }
    return NULL;
}

static const Mode routes_mode = {"routes", list_routes};
TABLE_ROW(agentd_modes, routes_mode);
