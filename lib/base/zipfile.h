/* ZIP files. Blocking, so for swarmctl and the tool host. What is unpacked is untrusted. */
#pragma once

#include "lib/base/base.h"

#define ZIP_DEFAULT_BYTES (2048 * MIB)
enum { ZIP_DEFAULT_ENTRIES = 100000 };

typedef struct {
    uint64_t max_bytes, max_entries;
    const char *remedy;  /* for a ZIP past those */
    bool keeps_existing; /* a file that is there already wins; otherwise that is an error */
} Unpacking;

/* The plain form of a path inside a folder: slashes, no "." parts, composed accents. ERR_INVALID if it would
 * leave the folder. The caller frees it; it is empty for the folder itself. */
MUST_USE Error *zipfile_plain_name(const char *name, char **plain);

/* Checks every entry before it writes any. Only files and folders are accepted. */
MUST_USE Error *zipfile_unpack(int fd, const char *dir, Unpacking how);
/* Writes `files`, from name to path, into the empty file `fd`. Packing is quicker without `compress`. */
MUST_USE Error *zipfile_pack(const json_t *files, bool compress, int fd);
/* The same, with a comment on the whole archive, unless that is NULL or there are no files. */
MUST_USE Error *zipfile_pack_commented(const json_t *files, bool compress, const char *comment, int fd);
/* Of a ZIP that zipfile_unpack() has accepted; empty if it has none. The caller frees the text. */
MUST_USE char *zipfile_comment(int fd);

/* Adds each file below `dir` to `files`, named `prefix` and its path from there. The paths of links
 * and devices go in `others`; if that is NULL, they are refused. */
MUST_USE Error *zipfile_gather(const char *dir, const char *prefix, json_t *files, json_t *others);
/* Opens a ZIP, or packs a folder into one that has no name. */
MUST_USE Error *zipfile_open(const char *path, int *fd);
