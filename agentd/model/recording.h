/* --record and --replay. Both work on whole turns, so a recording plays on any protocol, and with no key. */
#pragma once

#include "agentd/model/turn.h"
#include "lib/base/id.h"

typedef struct {
    int fd;              /* -1 records nothing */
    Id take;             /* tells this process's lines from older ones in the file */
    json_t *play_counts; /* by key: how often a replay has been asked for it; or NULL */
} Recorder;

/* Appends {key, take, request, reply} as one line, if there is a file. */
void recorder_add(const Recorder *recorder, const ModelTurn *turn, const Message *reply);
void recorder_clear(Recorder *recorder);
