/* What the stages that ask a model share. */
#pragma once

#include "agentd/run/side_call.h"
#include "agentd/run/stage.h"

/* Fills `at->outcome` from the model's answer. */
typedef void Conclusion(const StageContext *at, const SideAnswer *answer);

/* Sets the question's key and model: the one that the settings have for its purpose, or else the agent's own.
 */
Op *consult_start(const StageContext *at, SideQuestion question, Conclusion *conclude, Then then);
/* Marks the stage as failed, though the run goes on. `otherwise` is the reason, unless the answer has a
 * fault. */
void consult_give_up(const StageContext *at, const SideAnswer *answer, const char *consequence,
                     const char *otherwise);
