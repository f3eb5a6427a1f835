#include "lib/net/url.h"
#include "swarmctl/backup/backup.h"
#include "swarmctl/home/home.h"
#include "swarmctl/swarm/pool.h"

Error *backup_storage(const char *name, const Storage **storage) {
    const Runtime *runtime = NULL;
    Error *err = runtime_find(name, &runtime);
    if (!err)
        *storage = runtime->storage;
    return err;
}

static Error *save_files(const Stored *stored, int fd) {
    AUTO(char) folder = home_files_folder(jstr(stored->pool, "swarm"));
    return tarball_pack(folder, stored->part, fd);
}

static Error *load_files(const Stored *stored, int fd) {
    AUTO(char) folder = home_files_folder(jstr(stored->pool, "swarm"));
    return tarball_unpack(fd, stored->part, folder);
}

const Storage backup_files_storage = {.save = save_files, .load = load_files};

/* Not a sidecar's home, where a server may have saved the key that it was given. */
json_t *backup_folders(const json_t *agents) {
    static const char *const parts[] = {PART_JOURNAL, PART_WORKSPACE, PART_HOME};
    json_t *folders = json_object();
    for (size_t i = 0; i < COUNT(parts); i++)
        EACH_MEMBER(agents, name, agent) {
            AUTO(char) escaped = url_escape(name);
            AUTO(char) folder = xformat("agents/%s/%s", escaped, parts[i]);
            json_object_set_new(folders, folder, json_pack("{s:s, s:s}", "agent", name, "part", parts[i]));
        }
    json_object_set_new(folders, "files", json_pack("{s:s}", "part", "files"));
    return folders;
}

char *backup_digest_text(crypto_generichash_state *digest) {
    unsigned char bytes[crypto_generichash_BYTES];
    crypto_generichash_final(digest, bytes, sizeof bytes);
    return sodium_bin2hex(xalloc(2 * sizeof bytes + 1), 2 * sizeof bytes + 1, bytes, sizeof bytes);
}
