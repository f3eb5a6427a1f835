/* Env files: NAME=value lines, with the quoting and comments that shells, Compose and dotenv agree on. */
#pragma once

#include "lib/base/base.h"

/* Gives an object of the variables. ${NAME} in a value is an earlier line's or, with `inherited`, the
 * environment's; a variable that uses any other is given as {needs: NAME}. No error shows a value.
 * `inherited` gains, for each variable, an object whose keys are the environment's variables in its value. */
MUST_USE Error *dotenv_read(const char *path, json_t *inherited, json_t **variables);
