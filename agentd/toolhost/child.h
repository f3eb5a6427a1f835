/* The tool host's child processes. Each leads a session of its own, as the plain tool user. */
#pragma once

#include <sys/types.h>

#include "lib/base/base.h"

/* `request` is a program's, as in wire.h; `streams` are its standard three. */
MUST_USE Error *child_run_program(const json_t *request, const int *streams, pid_t *pid);
/* The child reads a method's request from `connection` and writes the reply there. `streams` are its stdin
 * and stdout, or -1. */
MUST_USE Error *child_run_method(int connection, const int *streams, pid_t *pid);
/* For a fork of the tool host: becomes such a child, with no descriptor but `kept` and the standard three.
 * Exits if it cannot. */
void child_detach(int kept);
/* Signals its process group. */
void child_signal(pid_t pid, int number);
/* Kills and reaps every descendant, whatever group or session it has moved to. */
void child_kill_all(void);
