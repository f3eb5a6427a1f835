/* A repository's settings may hold a password or token. Tools then get a copy that has none. */
#pragma once

#include "lib/base/base.h"

/* Appends `text` without the passwords in its URLs, and without each setting that is for a secret. Gives
 * whether it left anything out. */
bool git_config_redact(const char *text, Buf *out);
/* The same for the regular file at `path`. One that is too large to judge is left out whole. */
bool git_config_read(const char *path, Buf *out);
/* Whether `path` is a repository's settings, and they hold a secret. */
bool git_config_has_secret(const char *path);
