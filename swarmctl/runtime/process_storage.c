#include <fcntl.h>

#include "lib/base/file.h"
#include "swarmctl/backup/tarball.h"
#include "swarmctl/runtime/process.h"
#include "swarmctl/runtime/storage.h"

static char *folder_of(const Stored *stored) {
    AUTO(char) dir = process_agent_dir(jstr(stored->pool, "swarm"), stored->agent);
    return path_join(dir, text_is(stored->part, PART_JOURNAL)     ? "state"
                          : text_is(stored->part, PART_WORKSPACE) ? "tools/workspace"
                                                                  : "tools/home-agent");
}

static Error *save(const Stored *stored, int fd) {
    AUTO(char) folder = folder_of(stored);
    AUTO(Tarball) writer = NULL;
    if (access(folder, F_OK) < 0)
        return error_errno("open %s", folder);
    return tarball_create(fd, false, &writer) ?: tarball_add_folder(writer, folder, stored->part) ?: tarball_check(writer, archive_write_close(writer));
}

static Error *load(const Stored *stored, int fd) {
    AUTO(char) folder = folder_of(stored);
    AUTO(Tarball) reader = NULL;
    Error *err = process_record_owner(stored->pool) ?: tarball_open(fd, &reader) ?: tarball_extract(reader, stored->part, folder);
    AUTO_FD dir = open(folder, O_RDONLY | O_CLOEXEC);
    return err ?: dir >= 0 && syncfs(dir) < 0 ? error_errno("write %s", folder) : NULL;
}

const Storage process_storage = {.save = save, .load = load};
