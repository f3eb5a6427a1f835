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

bool backup_is_database(const char *part) {
    return text_is(part, PART_JOURNAL) || text_is(part, PART_FRONT);
}

/* Format 1 does not say, but has the agents in the file's order. The first was the entry agent, unless the
 * file was in the dialect in which "root" is. */
const char *backup_entry(const json_t *manifest, const char *expected) {
    json_t *agents = jget(manifest, "agents");
    const char *first = json_object_iter_key(json_object_iter(agents));
    if (jget(agents, jstr_or(manifest, "entry", "")))
        return jstr(manifest, "entry");
    return jget(agents, "root") && !text_is(first, expected) ? "root" : first;
}

/* Not a sidecar's home, where a server may have saved the key that it was given. */
json_t *backup_folders(const json_t *agents) {
    static const char *const parts[] = {PART_JOURNAL, PART_WORKSPACE, PART_HOME};
    json_t *folders = json_pack("{s:{s:s}}", PART_FRONT, "part", PART_FRONT);
    for (size_t i = 0; i < COUNT(parts); i++)
        EACH_MEMBER(agents, name, agent) {
            AUTO(char) escaped = url_escape(name);
            AUTO(char) folder = xformat("agents/%s/%s", escaped, parts[i]);
            json_object_set_new(folders, folder, json_pack("{s:s, s:s}", "agent", name, "part", parts[i]));
        }
    json_object_set_new(folders, PART_FILES, json_pack("{s:s}", "part", PART_FILES));
    return folders;
}

char *backup_digest_text(crypto_generichash_state *digest) {
    unsigned char bytes[crypto_generichash_BYTES];
    crypto_generichash_final(digest, bytes, sizeof bytes);
    return sodium_bin2hex(xalloc(2 * sizeof bytes + 1), 2 * sizeof bytes + 1, bytes, sizeof bytes);
}
