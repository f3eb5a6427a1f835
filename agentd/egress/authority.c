#include "agentd/egress/authority.h"

#include "lib/base/file.h"
#include "lib/base/id.h"
#include "lib/base/log.h"

/* A rule such as *.example.com covers hosts without number. */
enum { KEPT_CERTIFICATES = 32 };

typedef struct {
    char *host;
    KeyPair pair;
} Issued;

struct Authority {
    KeyPair pair;
    Issued issued[KEPT_CERTIFICATES];
    size_t issued_count;
};

static void issued_clear(Issued *issued) {
    free(MOVE(issued->host));
    rows_clear(&key_pair_table, &issued->pair);
}

static Error *load(const char *path, KeyPair *out) {
    AUTO(json_t) saved = NULL;
    Error *err = file_read_json(path, &saved);
    if (err)
        return err;
    *out = (KeyPair){xstrdup(jstr(saved, "certificate")), xstrdup(jstr(saved, "key"))};
    return certificate_check(out);
}

/* The id keeps apart the authorities of agents that share a folder with a list of trusted ones. */
static Error *create(const char *path, KeyPair *out) {
    AUTO(char) owner = xformat("egress proxy %s", id_new().text);
    rows_clear(&key_pair_table, out);
    Error *err = certificate_new_authority(owner, out);
    if (err)
        return err;
    AUTO(json_t) saved = rows_write(&key_pair_table, out);
    return file_write_json(path, saved, 0600);
}

Authority *authority_open(const char *state_dir) {
    Authority *authority = xalloc(sizeof *authority);
    AUTO(char) path = path_join(state_dir, EGRESS_AUTHORITY_NAME);
    AUTO(Error) unread = load(path, &authority->pair);
    if (unread && unread->kind != ERR_NOT_FOUND)
        log_warn(NULL, "replacing the egress proxy's certificate authority: %s", unread->message);
    AUTO(Error) unsaved = unread ? create(path, &authority->pair) : NULL;
    if (unsaved)
        log_warn(NULL, "the egress proxy's certificate authority will not outlast this process: %s",
                 unsaved->message);
    return authority;
}

void authority_free(Authority *authority) {
    if (!authority)
        return;
    for (size_t i = 0; i < KEPT_CERTIFICATES; i++)
        issued_clear(&authority->issued[i]);
    rows_clear(&key_pair_table, &authority->pair);
    free(authority);
}

const char *authority_certificate(const Authority *authority) {
    return authority->pair.certificate ?: "";
}

Error *authority_issue(Authority *authority, const char *host, const KeyPair **out) {
    for (size_t i = 0; i < KEPT_CERTIFICATES; i++)
        if (text_is(authority->issued[i].host, host)) {
            *out = &authority->issued[i].pair;
            return NULL;
        }
    Issued *oldest = &authority->issued[authority->issued_count++ % KEPT_CERTIFICATES];
    issued_clear(oldest);
    /* The tool host says `localhost` also for a program that named one of its addresses. */
    char *names[] = {(char *)host, "127.0.0.1", "::1"};
    TextList listed = {names, text_is(host, "localhost") ? COUNT(names) : 1};
    Error *err = certificate_issue(&authority->pair, &listed, &oldest->pair);
    if (err)
        return err;
    oldest->host = xstrdup(host);
    *out = &oldest->pair;
    return NULL;
}
