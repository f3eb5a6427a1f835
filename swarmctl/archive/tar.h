/* Tar archives in memory, the form in which the engine takes files. */
#pragma once

#include <sys/types.h>

#include "lib/base/base.h"

typedef struct archive Tar;

/* It is written to `out`, and is complete after tar_end(). */
Tar *tar_begin(Buf *out);
/* `owner` is "UID:GID", and `path` is relative. */
void tar_add_folder(Tar *tar, const char *path, mode_t mode, const char *owner);
void tar_add_file(Tar *tar, const char *path, mode_t mode, const char *owner, const Buf *content);
/* The folders above the absolute `path`, but for those in the set `added`, which gains them. Some storage
 * drivers lock a parent that is only implied. */
void tar_add_parents(Tar *tar, const char *path, json_t *added);
void tar_add_link(Tar *tar, const char *path, const char *target);
void tar_end(Tar *tar);
