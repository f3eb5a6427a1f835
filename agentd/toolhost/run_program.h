/* Running a command for a model. */
#pragma once

#include "agentd/toolhost/toolhost.h"

/* Gives what `program` printed on both streams, as plain text in a JSON string. A failure, or running past
 * `timeout_ms` (0 for no limit), is an error whose message says so and then holds that output. `input` may be
 * NULL. */
Op *shell_program_start(Program program, const json_t *input, uint64_t timeout_ms, Then then);

static inline Op *shell_run_start(const char *command, const json_t *env, uint64_t timeout_ms, Then then) {
    return shell_program_start((Program){.command = command, .env = env}, NULL, timeout_ms, then);
}

/* How a program ended, from program_start()'s outcome. The caller frees the text. */
MUST_USE char *shell_describe_end(const Error *err, const json_t *result);
