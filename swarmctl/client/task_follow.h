/* Following Task runs from the terminal. */
#pragma once

#include <stdio.h>

#include "swarmctl/client/client.h"

/* Prints the run's log from the byte `*from` on, and moves that past it. */
MUST_USE Error *task_print_log(const Client *client, const char *id, FILE *out, size_t *from);
/* Shows the run and the rest of its chain to their end, puts their questions to the user, and stops them on
 * Ctrl-C. The error is that of the one that did not complete. */
MUST_USE Error *task_follow(Client *client, const json_t *run);
/* Stops the run, or the one that its chain has moved on to, and replaces `*run` with that. */
MUST_USE Error *task_stop(const Client *client, json_t **run);
/* On stderr: each of the Task run's inputs, and where it came from. */
void task_print_inputs(const json_t *run);
