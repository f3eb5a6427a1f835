/* The kernel refuses to replace or remove a protected file as "busy", which tells a model nothing. */
#pragma once

#include "lib/base/buf.h"

/* Appends to a command's output why that is, and what works instead, if it has such a refusal of git's. */
void busy_note_add(Buf *output);
