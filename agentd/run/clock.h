/* A run's own time, which stands still while it waits for a person, for its thread or for a child that is
 * down, and while the daemon is down. Its deadline and its handoffs' are on this clock. */
#pragma once

#include "agentd/run/run.h"

uint64_t clock_read(const Run *run);
/* Starts or stops the clock as the state calls for, and stops whatever is overdue. */
void clock_advance(Run *run);
/* What a child may have; 0 for no deadline. */
uint64_t clock_left_for_child(const Run *run);
