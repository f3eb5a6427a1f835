/* Old: use front_door.h. */
#pragma once
#include "agentd/front/front_door.h"
#include "agentd/run/config.h"
#include "lib/net/url.h"
static inline const json_t *members(void) {
    return jget(config_current()->spec, "agents");
}
#define members_usable_by(caller) front_door_usable_agents(front_door_of_process, caller)
#define members_unknown(caller, name) front_door_unknown_agent(front_door_of_process, caller, name)
static inline char *member_address(const json_t *member, HttpRequest *request) {
    char *url = url_join(jstr(member, "url"), request->url);
    request->url = url;
    request->bearer = jstr(member, "token");
    request->reach = REACH_SWARM;
    return url;
}
static inline Op *members_ask_for_start(const Caller *caller, const HttpRequest *request, Then then) {
    return front_door_of_process ? front_door_ask_start(front_door_of_process, caller, request, then)
                                 : op_return(NULL, json_object(), then);
}
#define members_ask_start(...) members_ask_for_start(NULL, __VA_ARGS__)
