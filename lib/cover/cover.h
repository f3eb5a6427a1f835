/* A cover is what tools find in place of a hidden file or folder: a copy of ours, mounted over it.
 *
 * The copy of a file that git tracks has the text, mode, size and time that the index records, so git finds
 * it unchanged. swarmctl writes it at `up`, and tool hosts keep it in step with the index. Neither reads the
 * hidden file. */
#pragma once

#include <time.h>

#include "lib/base/base.h"

/* Where a tool host can write the copies that it keeps in step. */
#define COVER_COPIES_DIR "/agentd/covers"

typedef struct {
    char *path;
    char *top;         /* of its work tree, or NULL */
    char *copy;        /* NULL if it is not ours to write */
    bool is_read_only; /* tools see the file itself, and git is only told to leave it be */
    /* From the index. A folder is tracked if anything in it is, and has nothing else. */
    bool tracked, executable;
    char blob[65];
    time_t modified;
    size_t size; /* as last seen in the work tree, so after any filter; 0 if git is unsure of it */
    Buf text;
} Cover;

typedef struct {
    Cover *items;
    size_t count;
} Covers;

/* Takes `top` and `copy`. */
void covers_add(Covers *covers, const char *path, char *top, char *copy);
void covers_clear(Covers *covers);
#define AUTO_COVERS __attribute__((cleanup(covers_clear))) Covers

/* The path within its work tree. Borrowed. */
const char *cover_name(const Cover *cover);
/* Fills in what each one's index has. One whose index git cannot read counts as untracked. */
void covers_read_indexes(Covers *covers);
/* Writes a file's copy in place, since it may be mounted, and only if it differs. */
MUST_USE Error *cover_write(const Cover *cover);
