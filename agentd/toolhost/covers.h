/* Keeps the covers of files in step with git's index (lib/cover/cover.h), and git's settings in step with the
 * covers, as the user and the tools commit. */
#pragma once

#include "lib/base/base.h"

/* Points the tools' git to its settings. `guards` and `folders` are as in server.h, and are kept. */
void covers_open(const json_t *guards, const json_t *folders);
/* Starts to bring them in step, if an index or a cover has changed. Gives whether that is under way; if so,
 * `done` is called at its end. */
bool covers_refresh(Callback *done);
