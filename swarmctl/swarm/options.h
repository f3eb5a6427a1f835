/* The options of `up`. Those that say where and how a swarm runs last until they are changed or forgotten, so
 * that a plain `up` cannot drop an environment's rules or move the front door. */
#pragma once

#include "swarmctl/args/verb.h"

#define TRUST_FLAG                                                                                           \
    { "trust", 0, NULL, "Trust the file with the variables, folders and addresses that it asks for", false }

/* The flags of `up`, which `run`, `serve` and `doctor` share. */
extern const Flag swarm_up_flags[];

/* Those flags as options for agentfile_load() and plan_new(), with what lasts of the options in `last`, a
 * pool or NULL. Paths are taken from `folder`. The caller owns them. */
MUST_USE Error *options_read(const json_t *args, const char *folder, const json_t *last, json_t **options);
/* Whether `args` have --forget with this flag's name. */
bool options_forget(const json_t *args, const char *flag);
/* Prints the `options` that `args` did not give, if there are any. */
void options_say_kept(const json_t *args, const json_t *options);
