#include "lib/net/url.h"
#include "swarmctl/backup/backup.h"
#include "swarmctl/home/home.h"
#include "swarmctl/swarm/pool.h"

#define PART_FILES "files"

Error *backup_storage(const char *name, const Storage **storage) {
    const Runtime *runtime = NULL;
    Error *err = runtime_find(name, &runtime);
    if (!err)
        *storage = runtime->storage;
    return err;
}

static Error *save_files(const Stored *stored, int fd) {
    AUTO(char) folder = home_files_folder(stored->identity.swarm);
    return tarball_pack(folder, stored->part, fd);
}

static Error *load_files(const Stored *stored, int fd) {
    AUTO(char) folder = home_files_folder(stored->identity.swarm);
    return tarball_unpack(fd, stored->part, folder);
}

const Storage *backup_storage_of(const char *part, const Storage *runtime) {
    static const Storage files = {.save = save_files, .load = load_files};
    return text_is(part, PART_FILES) ? &files : runtime;
}

static void add_part(BackupParts *parts, const char *name, const char *agent) {
    AUTO(char) escaped = agent ? url_escape(agent) : NULL;
    char *folder = agent ? xformat("agents/%s/%s", escaped, name) : xstrdup(name);
    parts->items[parts->count++] =
        (BackupPart){folder, name, agent, text_is(name, PART_JOURNAL) || text_is(name, PART_FRONT)};
}

/* Not a sidecar's home, where a server may have saved the key that it was given. */
BackupParts backup_parts(const Manifest *manifest) {
    static const char *const of_each_agent[] = {PART_JOURNAL, PART_WORKSPACE, PART_HOME};
    size_t count = COUNT(of_each_agent) * json_object_size(manifest->agents) + 2;
    BackupParts parts = {.items = xalloc(count * sizeof *parts.items)};
    add_part(&parts, PART_FRONT, NULL);
    for (size_t i = 0; i < COUNT(of_each_agent); i++)
        EACH_MEMBER(manifest->agents, name, agent)
            add_part(&parts, of_each_agent[i], name);
    add_part(&parts, PART_FILES, NULL);
    return parts;
}

void backup_parts_clear(BackupParts *parts) {
    EACH_OF(*parts, part)
        free(part->folder);
    free(MOVE(parts->items));
}

char *backup_digest_text(crypto_generichash_state *digest) {
    unsigned char bytes[crypto_generichash_BYTES];
    crypto_generichash_final(digest, bytes, sizeof bytes);
    return sodium_bin2hex(xalloc(2 * sizeof bytes + 1), 2 * sizeof bytes + 1, bytes, sizeof bytes);
}
