#pragma once

#include <stdio.h>

#include "swarmctl/args/verb.h"

/* The verb's own flags, then those of every verb; NULL past the last. */
const Flag *verb_flag(const Verb *verb, size_t index);
void help_overview(FILE *out);
void help_verb(const Verb *verb);
