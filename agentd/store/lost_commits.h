/* SQLite reads its write-ahead log up to the first frame that is wrong, and drops the rest without a word.
 * That is right for a commit which a crash cut short, but it also hides damage. */
#pragma once

#include <stdbool.h>

/* Whether the log holds a commit that SQLite drops although another was begun after it. Damage to the very
 * last commit, or a log that is missing or cut short, cannot be told from a crash. */
bool log_has_lost_commits(const char *log_path);
/* Whether the machine has started since the log was last written. */
bool log_is_from_earlier_boot(const char *log_path);
