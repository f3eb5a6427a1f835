/* Defaults of an agent's `limits` that both programs need. */
#pragma once

enum { DEFAULT_MAX_REQUEST_BYTES = 32 * 1024 * 1024 };
