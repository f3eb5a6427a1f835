/* Files that appear whole or not at all. */
#pragma once

#include "swarmctl/client/client.h"

/* Has `fill` write the content, and makes any missing folders. */
MUST_USE Error *download_write(const char *path, Error *(*fill)(int fd, void *user), void *user);
/* Saves the front door's reply to a GET of `route`. */
MUST_USE Error *download(const Client *client, const char *route, const char *path);
