/* Skills that the model reads when it needs them: `skills: true`, `local`, or a URL. */
#pragma once

#include "swarmctl/agentfile/loader.h"

/* Whether an entry of `skills` names such a source. */
bool skill_source_is_searched(const char *source);
/* Adds the skills toolset to `built`, and the local skills' folders as its `found_skills`. */
void skills_search(Loader *loader, const json_t *written, json_t *built);
/* Adds the `description` in the front matter of a SKILL.md's text, on one line. */
void skill_add_description(Buf *out, const char *text);
