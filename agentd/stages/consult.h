/* What the stages that ask a model share. */
#pragma once

#include "agentd/run/side_call.h"
#include "agentd/run/stage.h"

/* Turns the model's answer, as side_call_start() gives it, into the stage's outcome. */
typedef json_t *Conclusion(const Occasion *at, const json_t *answer);

/* Asks the model that the settings have for this purpose, or else the agent's own. */
Op *consult_start(const Occasion *at, const char *purpose, const char *system, const char *question,
                  Conclusion *conclude, Then then);
/* The outcome of a stage that the run goes on without. `otherwise` is the reason if the model gave an answer.
 */
json_t *consult_shrug(const json_t *answer, const char *consequence, const char *otherwise);
