/* Old: use accounts.h. */
#pragma once
#include "agentd/front/accounts.h"
#define users_is_admin(caller) accounts_is_admin(front_door_of_process, caller)
#define users_may_use(caller, agent) accounts_may_use(front_door_of_process, caller, agent)
