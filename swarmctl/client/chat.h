#pragma once

#include "swarmctl/client/conversation.h"

/* Takes messages at the terminal until the user leaves. */
MUST_USE Error *chat(Conversation *conversation);
