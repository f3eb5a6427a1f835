#include "swarmctl/runtime/storage.h"
#include "lib/base/file.h"
#include "swarmctl/archive/tarball.h"
#include "swarmctl/runtime/process/process.h"

static char *folder_of(const Stored *stored) {
    if (text_is(stored->part, PART_FRONT))
        return process_front_dir(stored->identity.swarm);
    AUTO(char) dir = process_agent_dir(stored->identity.swarm, stored->agent);
    if (text_is(stored->part, PART_JOURNAL))
        return path_join(dir, STATE_DIR);
    return path_join(dir, text_is(stored->part, PART_WORKSPACE) ? TOOLS_DIR "/workspace"
                                                                : TOOLS_DIR "/home-agent");
}

static Error *save(const Stored *stored, int fd) {
    AUTO(char) folder = folder_of(stored);
    return tarball_pack(folder, stored->part, fd);
}

static Error *load(const Stored *stored, int fd) {
    AUTO(char) folder = folder_of(stored);
    return process_record_owner(stored->identity) ?: tarball_unpack(fd, stored->part, folder);
}

const Storage process_storage = {.save = save, .load = load};
