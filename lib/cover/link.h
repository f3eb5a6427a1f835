/* At each start of a container, the engine creates any mount point that is missing, and so would bring back
 * a covered file that the user has deleted. So a cover is mounted on a symbolic link, which the engine
 * follows. The link leads to the covered path while that exists, and otherwise to a spare path that nothing
 * uses. */
#pragma once

#include "lib/base/base.h"

/* In a container. It holds the folder of links and those spare paths, and only the tool host can enter it. */
#define COVER_LINKS_DIR "/agentd/links"
/* The tool host's real uid, by which tools cannot signal it. */
#define TOOL_HOST_UID 65530

/* Points the link of the guard at `index` to `path`, or away if that is NULL. Gives whether it led
 * elsewhere and now leads there. */
bool cover_link_set(int folder, size_t index, const char *path);
/* Whether a cover of this kind can be mounted on `path`. */
bool cover_fits(const char *path, bool is_dir);
