/* --record and --replay. Both work on whole turns, so a recording plays on any protocol, and with no key. */
#pragma once

#include "agentd/model/model.h"

/* Appends {key, take, request, reply} as one line, if model_record_to() has been given a file. */
void recording_add(const ModelTurn *turn, const json_t *reply);
void recording_close(void);
