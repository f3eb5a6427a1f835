/* Tar archives in files. Long copies run the loop now and then, for its timers and for Ctrl-C. */
#pragma once

#include <archive.h>
#include <archive_entry.h>
#include <sodium.h>

#include "lib/base/base.h"

typedef struct archive Tarball;
typedef struct archive_entry TarEntry;
DEFINE_AUTO(Tarball, archive_free)
DEFINE_AUTO(TarEntry, archive_entry_free)

/* Both begin at the start of the file. `fd` is borrowed. */
MUST_USE Error *tarball_open(int fd, Tarball **reader);
MUST_USE Error *tarball_create(int fd, bool compressed, Tarball **writer);
/* A writer that makes files of its entries, and follows no link. The caller frees it. */
MUST_USE Tarball *tarball_disk_writer(void);
/* NULL unless a libarchive call returned a `status` that is worse than a warning. */
MUST_USE Error *tarball_check(Tarball *tarball, la_ssize_t status);
/* `*entry` is borrowed, and NULL at the end. */
MUST_USE Error *tarball_next(Tarball *reader, TarEntry **entry);

/* A plain copy of `entry`, which lies in the folder `from`, as it would be in `to`: with no owner, attributes
 * or set-id bits. `*moved` is NULL for a device, pipe or socket. Refuses an entry that leads out of `from`.
 */
MUST_USE Error *tarball_move(TarEntry *entry, const char *from, const char *to, TarEntry **moved);
/* `owner` is "UID:GID", or NULL to leave it. */
void tarball_set_owner(TarEntry *entry, const char *owner);
/* Writes `entry` with the data that `reader` is at, and adds both to `digest`. Either of `writer` and
 * `digest` may be NULL. */
MUST_USE Error *tarball_copy(Tarball *reader, TarEntry *entry, Tarball *writer,
                             crypto_generichash_state *digest);

/* Makes `fd` an archive of all that is in `path`, as the folder `name`; ERR_NOT_FOUND if there is no `path`.
 * It follows no link, even one that a tool swaps in meanwhile. */
MUST_USE Error *tarball_pack(const char *path, const char *name, int fd);
/* Unpacks the archive's folder `name` as `path`, and writes nowhere else. */
MUST_USE Error *tarball_unpack(int fd, const char *name, const char *path);
/* Whether the file is an archive whose first entry has this name. */
bool tarball_starts_with(const char *path, const char *name);
