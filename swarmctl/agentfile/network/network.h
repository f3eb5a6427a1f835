/* From the file's `network` and `ports` to each agent's `egress`: see lib/spec/egress_policy.h.
 *
 * No name is looked up here, as that would send it. So only what is plainly private gets `reaches_private`,
 * and the other exact names are left in the loader's `names` for swarm/private_names.h. */
#pragma once

#include "lib/spec/egress_policy.h"
#include "swarmctl/agentfile/loader.h"

/* network.c. Gives each of the built `agents` its `egress`. */
void network_build(Loader *loader, json_t *agents);
/* Adds what follows from their resolved toolsets: the hosts of those, and the user's mirrors. */
void network_resolve(Loader *loader, json_t *agents);
/* The `network` of a checked or a written file, in whichever dialect it is stated; or NULL. The caller owns
 * it. */
json_t *network_of_file(const json_t *file);
/* For each agent whose network is wider than the swarm's, an array of what it adds. The caller owns it. */
json_t *network_excesses(const Loader *loader, const json_t *agents);

/* rules.c. Parses a checked entry of a list, and reports its faults. The caller frees `rule->host`. */
bool network_rule_read(Loader *loader, const json_t *entry, EgressRule *rule);
/* The same for an entry that allows, which is a grant if it is private. */
bool network_rule_allow(Loader *loader, const json_t *entry, EgressRule *rule);
/* As a grant shows it: without the values of the user's variables. The caller frees the text. */
MUST_USE char *network_rule_shown(Loader *loader, const json_t *entry, const EgressRule *rule);
/* Adds the hosts of a toolset's own URLs. `seen` has as keys those that were added. */
void network_add_toolset_hosts(Loader *loader, const json_t *toolset, json_t *seen, EgressPolicy *policy);
/* Turns a toolset's `allowed_domains` and `blocked_domains` into rules. */
void network_translate_domains(Loader *loader, json_t *toolset);
/* The key in `names` of a rule in `toolset_hosts`, or elsewhere. The caller frees it. */
MUST_USE char *network_name_key(const EgressRule *rule, bool is_toolsets);

/* credentials.c. Call it once `deny` is read. */
void network_add_credentials(Loader *loader, const json_t *credentials, EgressPolicy *policy);
/* Adds one with no hosts yet. It lasts until the next is added. */
Credential *network_add_credential(EgressPolicy *policy, const char *name, const char *value);
/* Whether it is one line of text, and not NULL or blank. */
bool network_is_header_text(const char *text);
/* Adds to a map of variables or files, in place of any with that name. */
void network_set_text(TextMap *map, const char *name, const char *text);

/* describe.c. One line for each thing that the file's policy says. The caller clears the list. */
TextList network_describe(const EgressPolicy *policy);
/* What `policy` lets tools do that `bound` does not. The caller clears the list. */
TextList network_excess(const EgressPolicy *policy, const EgressPolicy *bound);
