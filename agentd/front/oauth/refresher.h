/* The one holder of a swarm's sign-ins to MCP servers, and so the only one that uses a refresh token. */
#pragma once

#include "agentd/front/front_door.h"

typedef struct Refresher Refresher;

/* It reads nothing until it is first asked. */
Refresher *refresher_new(FrontDoor *front);
/* For shutdown: gives the refreshes under way a few seconds to be saved, and then cancels them. */
Op *refresher_finish_start(FrontDoor *front, Then then);
void refresher_free(Refresher *refresher);

/* `request` is a TokenRequest and the result a TokenAnswer (lib/oauth/token_request.h), as JSON. */
Op *refresher_token_start(FrontDoor *front, const json_t *request, Then then);
/* Takes in the sign-ins that are `sealed`, which may be "". Gives those that it had before, sealed. */
Op *refresher_merge_start(FrontDoor *front, const char *sealed, Then then);
