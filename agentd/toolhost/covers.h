/* Keeps the covers of files in step with git's index (lib/cover/cover.h), and git's settings in step with the
 * covers, as the user and the tools commit. */
#pragma once

#include "lib/base/base.h"

/* Points the tools' git to its settings. */
void covers_open(void);
/* Starts to bring them in step, if an index or a cover has changed. Gives whether that is under way; if so,
 * `done` is called at its end. */
bool covers_refresh(Callback *done);
