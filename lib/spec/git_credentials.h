/* Has the tools' git offer a credential's placeholder when one of its hosts asks for a password. */
#pragma once

#include "lib/spec/egress_policy.h"

/* Adds a credential helper to `policy->variables`, unless there are no credentials. */
void git_credentials_add_variables(EgressPolicy *policy);
