/* The dashboard's sessions. A one-time link opens one, and its token then stands for the token that asked for
 * the link: it has that person's present rights, and ends when theirs is revoked. */
#pragma once

#include "agentd/front/front_door.h"

typedef struct Sessions Sessions;

Sessions *sessions_new(void);
void sessions_free(Sessions *sessions);
/* Takes up the sessions that were opened on this listening socket, and forgets the rest. */
Op *sessions_load_start(FrontDoor *front, int listener_fd, Then then);
/* Fills in the person whose session has the token with this hash; false if there is none. */
bool sessions_identify(const FrontDoor *front, Id token_hash, Caller *caller);
