/* swarmctl's part in keeping sign-ins to MCP servers. The front door holds them, since it alone refreshes
 * them. One that is on its way there waits in AGENTFILE_HOME/logins, under the project's owner, so that no
 * other agentfile gets it by taking the swarm's name. */
#pragma once

#include "lib/oauth/login.h"
#include "swarmctl/swarm/pool.h"

/* Each takes a pool. For a swarm that has never run, that has only `owner`, `named` and, with that, `swarm`.
 * Those that change anything need the swarm's lock. */

/* Fills a zeroed `*out` with those that the swarm has, whether it runs or not, and those that wait. */
MUST_USE Error *logins_read(const Pool *pool, Logins *out);
/* Has `login` wait. */
MUST_USE Error *logins_queue(const Pool *pool, const Login *login);
/* Those that wait, for the entry agent's spec; or NULL. A front door that started without them might use an
 * older copy of its own, whose refresh token is spent. The caller frees the text. */
MUST_USE char *logins_seal_queued(const Pool *pool);
/* Gives those that wait to a swarm that runs, and has its agents connect anew. Optionally fills a zeroed
 * `*former` with what the front door had, and adds to `errors` why agents still cannot use those servers. */
MUST_USE Error *logins_deliver(const Pool *pool, Logins *former, TextList *errors);
/* Before a stopped swarm's storage is left behind: has its sign-ins wait. A failure is only a warning. */
void logins_collect(const Pool *pool);
/* Deletes those that wait. */
MUST_USE Error *logins_discard(const Pool *pool);
