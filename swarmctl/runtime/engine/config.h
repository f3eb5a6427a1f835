/* The user's Docker settings, read as the docker command reads them. */
#pragma once

#include "lib/base/base.h"

/* The path of the engine's socket, which may not exist. The caller frees it. */
MUST_USE Error *docker_config_socket(char **path);

/* The user's credentials for `registry` ("docker.io", "localhost:5000"), in the form that the engine takes;
 * an empty object if there are none. May run a credential helper, and waits for it. */
MUST_USE Error *docker_config_credentials(const char *registry, json_t **out);
