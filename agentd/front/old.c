/* Old: for a daemon that does not make its own Router yet. */
#include "agentd/api/router.h"
#include "agentd/api/routes/spec.h"
#include "agentd/front/front_door.h"
#include "agentd/store/damage.h"
#include "agentd/triggers/schedules.h"

FrontDoor *front_door_of_process;

static void follow_spec(void *user) {
    if (front_door_of_process)
        front_door_configure(front_door_of_process, spec_as_given());
    schedules_follow_spec();
}

Error *router_serve(int fd) {
    static Router router = {.hooks = &front_door_hooks, .on_new_spec = follow_spec};
    static FrontDoor front;
    Error *err = NULL;
    if (jget(spec_as_given(), "agents")) {
        router.front = front_door_of_process = &front;
        front_door_configure(&front, spec_as_given());
        err = AWAIT(NULL, front_door_open_start(&front, fd, AWAITED));
    }
    journal_end_start_up();
    return err ?: router_listen(&router, fd);
}
