// Dictionary: lib/oauth/metadata.c lib/oauth/token.c
#include "lib/net/url.h"
#include "lib/oauth/metadata.h"
#include "lib/oauth/token.h"
#include "tests/fuzz/fuzz.h"

#define SERVER "https://notes.test/v1/mcp"

static void require_printable(const char *text) {
    for (const unsigned char *at = (const unsigned char *)text; at && *at; at++)
        REQUIRE(*at >= ' ' && *at != 0x7f);
}

/* Takes `err`, whose message will reach a terminal. */
static bool succeeds(Error *err) {
    require_printable(err ? err->message : NULL);
    error_free(err);
    return !err;
}

static void read_resource(const json_t *document) {
    ResourceMetadata resource = {0};
    if (succeeds(resource_metadata_read(document, SERVER, &resource)))
        REQUIRE(url_same_origin(resource.resource, SERVER) && resource.authorization_servers.count);
    EACH_OF(resource.authorization_servers, issuer) {
        AUTO_TEXTS urls = issuer_metadata_urls(*issuer);
        bool is_usable = succeeds(oauth_check_url(*issuer, SERVER));
        EACH_OF(urls, url)
            REQUIRE(!is_usable || url_same_origin(*url, *issuer));
    }
    rows_clear(&resource_metadata_table, &resource);
}

static void read_issuer(const json_t *document) {
    IssuerMetadata issuer = {0};
    if (succeeds(issuer_metadata_read(document, "https://id.test", SERVER, &issuer))) {
        REQUIRE(words_have("https://id.test https://id.test/", issuer.issuer));
        REQUIRE(!strncasecmp(issuer.authorization_endpoint, "https://", strlen("https://")));
        require_printable(issuer.authorization_endpoint);
    }
    rows_clear(&issuer_metadata_table, &issuer);
}

void fuzz(const char *text, size_t length) {
    AUTO(json_t) response =
        json_pack("{s:i, s:o}", "status", length % 8 ? 200 : 400, "body", json_stringn_nocheck(text, length));
    AUTO(json_t) document = NULL;
    if (!succeeds(oauth_reply_read(response, &document)))
        return;
    read_resource(document);
    read_issuer(document);
    AUTO_LOGIN login = {0};
    if (succeeds(login_take_tokens(&login, document, 1)))
        REQUIRE(login.access_token && login.refresh_at_ms <= login.expires_at_ms);
    require_printable(login.access_token);
    require_printable(login.refresh_token);
}
