/* Invariants:
 *
 * - A request with ROUTE_ADDRESSES connects to a made-up name that stands for exactly those addresses.
 *   libcurl looks nothing up for it, and reuses a connection only for the same name.
 * - No error quotes a proxy's URL, which may hold a password. */
#include "lib/net/http_route.h"

#include <netdb.h>
#include <sys/mman.h>
#include <sys/un.h>

#include "lib/base/base64.h"
#include "lib/base/descriptors.h"
#include "lib/base/file.h"
#include "lib/base/id.h"
#include "lib/base/redact.h"
#include "lib/net/address.h"
#include "lib/net/curl_pool.h"
#include "lib/net/curl_route.h"
#include "lib/net/url.h"

/* libcurl parses certificates that are given as text again for each connection, which for a whole bundle
 * stalls the loop; those in a file, only once. It knows a file by its path, so an old one is never closed. */
typedef struct {
    char path[sizeof "/proc/self/fd/2147483647"]; /* "" if there is none */
} CaFile;

static json_t *network;
static char *mirror_authorities;
static CaFile ca_file, mirror_ca_file; /* the latter is written when it is first needed */

static CaFile write_ca_file(const char *pem) {
    CaFile file;
    int fd = pem ? memfd_create("authorities", MFD_CLOEXEC) : -1;
    snprintf(file.path, sizeof file.path, "/proc/self/fd/%d", fd);
    if (fd >= 0 && write(fd, pem, strlen(pem)) == (ssize_t)strlen(pem) && access(file.path, R_OK) == 0)
        return file;
    fd_close(&fd);
    return (CaFile){0};
}

void http_set_network(const json_t *settings) {
    const char *pem = jstr(settings, "ca_pem");
    if (!text_is(pem ?: "", jstr_or(network, "ca_pem", ""))) {
        ca_file = write_ca_file(pem);
        mirror_ca_file = (CaFile){0};
    }
    json_decref(network);
    network = json_share(settings);
    AUTO(json_t) secrets = http_proxy_secrets();
    EACH_ITEM(secrets, secret)
        redact_add_secret(json_string_value(secret));
    curl_pool_give(curl_pool_take()); /* starts libcurl now, not in the first run's time */
}

void http_set_mirror_authorities(const char *pem) {
    if (text_is(pem, mirror_authorities))
        return;
    free(mirror_authorities);
    mirror_authorities = xstrdup(pem);
    mirror_ca_file = (CaFile){0};
}

static bool no_proxy_entry_covers(const char *entry, const Destination *destination) {
    if (text_is(entry, "*"))
        return true;
    if (strchr(entry, '/'))
        return address_is_within(destination->host, entry);
    Destination listed;
    AUTO(Error) err = destination_parse(text_after(entry, "*.") ?: text_after(entry, ".") ?: entry, 0, &listed);
    if (err || (listed.port && listed.port != destination->port))
        return false;
    AUTO(char) suffix = xformat(".%s", listed.host);
    return text_is(destination->host, listed.host) ||
           (!destination_is_address(destination) && text_ends_with(destination->host, suffix));
}

bool no_proxy_covers(const char *list, const Destination *destination) {
    AUTO(char) copy = xstrdup(list);
    for (char *rest = copy, *entry; (entry = strsep(&rest, ", \t\r\n"));)
        if (*entry && no_proxy_entry_covers(entry, destination))
            return true;
    return false;
}

static const char *proxy_url(bool is_plain_http) {
    return jstr(network, is_plain_http ? "proxy" : "https_proxy");
}

bool http_uses_proxy(const Destination *destination, bool is_plain_http) {
    return proxy_url(is_plain_http) && !destination_is_loopback(destination) &&
           !no_proxy_covers(jstr(network, "no_proxy"), destination);
}

static char *decoded_part(const char *url, CURLUPart part) {
    AUTO(char) escaped = url_part(url, (int)part);
    char *decoded = curl_easy_unescape(NULL, escaped ?: "", 0, NULL);
    char *text = xstrdup(decoded);
    curl_free(decoded);
    return text;
}

static void add_proxy_secrets(json_t *secrets, const char *url, bool with_password) {
    AUTO(char) user = decoded_part(url, CURLUPART_USER);
    AUTO(char) password = decoded_part(url, CURLUPART_PASSWORD);
    if (!*user && !*password)
        return;
    AUTO(char) pair = xformat("%s:%s", user, password);
    AUTO_BUF basic = {0};
    base64_add_encoded(&basic, pair, strlen(pair));
    char *encoded = basic.data;
    json_array_append_new(secrets, json_text(encoded));
    encoded[strcspn(encoded, "=")] = 0;
    AUTO(char) in_link = url_escape(encoded); /* as in the mailto: link of Squid's error pages */
    json_array_append_new(secrets, json_text(in_link));
    if (*password && with_password)
        json_array_append_new(secrets, json_text(password));
}

static json_t *proxy_secrets(bool with_passwords) {
    json_t *secrets = json_array();
    if (proxy_url(true))
        add_proxy_secrets(secrets, proxy_url(true), with_passwords);
    if (proxy_url(false) && !text_is(proxy_url(false), proxy_url(true)))
        add_proxy_secrets(secrets, proxy_url(false), with_passwords);
    return secrets;
}

json_t *http_proxy_secrets(void) {
    return proxy_secrets(true);
}

json_t *http_proxy_logins(void) {
    return proxy_secrets(false);
}

bool http_loopback_is_private(void) {
    return jget(network, "loopback");
}

static const char *relay_for(int port) {
    char key[sizeof "-2147483648"];
    snprintf(key, sizeof key, "%d", port);
    return jstr(jget(network, "loopback"), key);
}

bool http_has_relay(int port) {
    return relay_for(port);
}

/* A `port` of 0 keeps the URL's. */
static void connect_to(CurlRoute *route, CURL *curl, const char *host, int port) {
    AUTO(char) rule = port ? xformat("::%s:%d", host, port) : xformat("::%s:", host);
    route->connect_to = curl_slist_append(NULL, rule);
    curl_easy_setopt(curl, CURLOPT_CONNECT_TO, route->connect_to);
}

static void use_addresses(CurlRoute *route, CURL *curl, const HttpRoute *judged) {
    AUTO(char) name = xformat("%s.invalid", id_hash_text(judged->addresses).text);
    AUTO(char) entry = xformat("%s:%d:%s", name, judged->port, judged->addresses);
    /* In the pool's cache, the entry would stay for ever, or else be pruned while a transfer still waits. */
    route->names = curl_share_init();
    curl_share_setopt(route->names, CURLSHOPT_SHARE, CURL_LOCK_DATA_DNS);
    curl_easy_setopt(curl, CURLOPT_SHARE, route->names);
    route->resolve = curl_slist_append(NULL, entry);
    curl_easy_setopt(curl, CURLOPT_RESOLVE, route->resolve);
    connect_to(route, curl, name, judged->port);
}

/* The way to the host's loopback is the relay's socket, or the name that the engine gives the host. */
static bool use_relay(CurlRoute *route, CURL *curl, int port) {
    const char *way = relay_for(port);
    if (way && way[0] == '/')
        curl_easy_setopt(curl, CURLOPT_UNIX_SOCKET_PATH, way);
    else if (way)
        connect_to(route, curl, way, port);
    return way;
}

/* libcurl takes no HTTP proxy on a unix socket, so the address of one on the host's loopback is swapped for
 * the relay's as the socket is made. `addr` has room for any kind of address. */
static curl_socket_t open_relayed(void *user, curlsocktype purpose, struct curl_sockaddr *address) {
    char host[INET6_ADDRSTRLEN] = "", port[8] = "";
    getnameinfo(&address->addr, address->addrlen, host, sizeof host, port, sizeof port,
                NI_NUMERICHOST | NI_NUMERICSERV);
    const char *path = jstr(jget(network, "loopback"), port);
    if (path && (text_after(host, "127.") || text_is(host, "::1"))) {
        struct sockaddr_un relay = {.sun_family = AF_UNIX};
        snprintf(relay.sun_path, sizeof relay.sun_path, "%s", path);
        *address =
            (struct curl_sockaddr){.family = AF_UNIX, .socktype = SOCK_STREAM, .addrlen = sizeof relay};
        memcpy((char *)address + offsetof(struct curl_sockaddr, addr), &relay, sizeof relay);
    }
    return socket(address->family, address->socktype | SOCK_CLOEXEC, address->protocol);
}

static void trust_only(CURL *curl, const char *pem) {
    curl_easy_setopt(curl, CURLOPT_CAINFO_BLOB,
                     (&(struct curl_blob){(char *)pem, strlen(pem), CURL_BLOB_COPY}));
}

/* Asking by name gets the swarm's own certificate, also from a front door that has a public one. */
static void secure_within_swarm(CurlRoute *route, CURL *curl, const HttpRequest *request) {
    const char *authority = request->authority ?: jstr(network, "authority");
    if (!authority) { /* someone else's swarm */
        if (getenv("SSL_CERT_FILE"))
            curl_easy_setopt(curl, CURLOPT_CAINFO, getenv("SSL_CERT_FILE"));
        return;
    }
    curl_easy_setopt(curl, CURLOPT_CAPATH, NULL);
    trust_only(curl, authority);
    AUTO(char) host = url_part(request->url, CURLUPART_HOST);
    if (!url_host_is_address(host))
        return;
    AUTO(char) url =
        xformat("https://" FRONT_DOOR_NAME "%s", request->url + strlen("https://") + strlen(host));
    curl_easy_setopt(curl, CURLOPT_URL, url);
    connect_to(route, curl, host, 0);
}

/* In a foreign image, the usual bundle is not where libcurl looks. */
static const char *ca_path(void) {
    return *ca_file.path ? ca_file.path : getenv("AGENTD_CA_FILE");
}

static void set_authorities(CURL *curl, bool of_proxy) {
    const char *pem = jstr(network, "ca_pem");
    /* Without a folder, libcurl keeps the parsed bundle. */
    curl_easy_setopt(curl, of_proxy ? CURLOPT_PROXY_CAPATH : CURLOPT_CAPATH, NULL);
    if (ca_path())
        curl_easy_setopt(curl, of_proxy ? CURLOPT_PROXY_CAINFO : CURLOPT_CAINFO, ca_path());
    if (pem && !*ca_file.path)
        curl_easy_setopt(curl, of_proxy ? CURLOPT_PROXY_CAINFO_BLOB : CURLOPT_CAINFO_BLOB,
                         (&(struct curl_blob){(char *)pem, strlen(pem), CURL_BLOB_COPY}));
}

static void add_mirror_authorities(CURL *curl) {
    if (!*mirror_ca_file.path) {
        AUTO_BUF pem = {0};
        error_free(file_read(ca_path() ?: curl_version_info(CURLVERSION_NOW)->cainfo, 16 * MIB, &pem));
        buf_printf(&pem, "\n%s", mirror_authorities);
        mirror_ca_file = write_ca_file(buf_text(&pem));
    }
    if (*mirror_ca_file.path)
        curl_easy_setopt(curl, CURLOPT_CAINFO, mirror_ca_file.path);
}

static bool use_proxy(CurlRoute *route, CURL *curl, bool is_plain_http) {
    route->proxy = xstrdup(proxy_url(is_plain_http));
    if (!route->proxy)
        return false;
    curl_easy_setopt(curl, CURLOPT_PROXY, route->proxy);
    curl_easy_setopt(curl, CURLOPT_NOPROXY, ""); /* libcurl would read the variable */
    curl_easy_setopt(curl, CURLOPT_HTTPPROXYTUNNEL, (long)!is_plain_http);
    set_authorities(curl, true);
    if (http_loopback_is_private() && url_loopback_port(route->proxy))
        curl_easy_setopt(curl, CURLOPT_OPENSOCKETFUNCTION, open_relayed);
    return true;
}

/* False if it leads nowhere, as after a change of the settings that it was made under. */
static bool follow(CurlRoute *route, CURL *curl, const HttpRoute *judged, bool is_plain_http) {
    if (judged->kind == ROUTE_ADDRESSES) {
        use_addresses(route, curl, judged);
        return true;
    }
    if (judged->kind == ROUTE_RELAY)
        return use_relay(route, curl, judged->port);
    return judged->kind == ROUTE_PROXY && use_proxy(route, curl, is_plain_http);
}

static void find_route(CurlRoute *route, CURL *curl, const HttpRequest *request, bool is_plain_http) {
    if (!proxy_url(is_plain_http) && !http_loopback_is_private())
        return;
    int port = url_loopback_port(request->url);
    if (port && request->reach == REACH_CONFIGURED)
        use_relay(route, curl, port);
    if (port || !proxy_url(is_plain_http))
        return;
    Destination destination;
    AUTO(Error) unreadable = destination_of_url(request->url, &destination);
    if (unreadable || http_uses_proxy(&destination, is_plain_http))
        use_proxy(route, curl, is_plain_http);
}

Error *curl_route_set(CurlRoute *route, CURL *curl, const HttpRequest *request, bool is_tunnel) {
    curl_easy_setopt(curl, CURLOPT_UNIX_SOCKET_PATH, request->unix_socket);
    curl_easy_setopt(curl, CURLOPT_PROXY, "");
    bool is_secure = strncasecmp(request->url, "https:", strlen("https:")) == 0;
    if (request->reach == REACH_SWARM && !request->route) {
        curl_easy_setopt(curl, CURLOPT_DNS_CACHE_TIMEOUT, 0L);
        if (text_after(request->url, "https://"))
            secure_within_swarm(route, curl, request);
        return NULL;
    }
    if (is_secure) {
        curl_easy_setopt(curl, CURLOPT_PIPEWAIT, 1L);
        set_authorities(curl, false);
        if (request->route && request->route->is_mirror && mirror_authorities)
            add_mirror_authorities(curl);
    }
    if (!request->route)
        find_route(route, curl, request, !is_secure);
    else if (!follow(route, curl, request->route, !is_secure && !is_tunnel))
        return error_code(error_new(ERR_UNAVAILABLE, "there is no route to the server"), "unreachable");
    return NULL;
}

static Error *proxy_refusal(long status) {
    if (status == 407 || status == 401)
        return error_remedy(
            error_new(ERR_FAILED, "the upstream proxy wants a valid password (HTTP %ld)", status),
            "give it in https_proxy, as http://USER:PASSWORD@HOST:PORT");
    if (status / 100 == 4)
        return error_new(ERR_FAILED, "the upstream proxy refuses this host or port (HTTP %ld)", status);
    return error_code(
        error_new(ERR_UNAVAILABLE, "the upstream proxy cannot reach the host (HTTP %ld)", status),
        "unreachable");
}

Error *curl_route_blame_proxy(const CurlRoute *route, CURL *curl, CURLcode code, const char *fault) {
    if (!route->proxy)
        return NULL;
    long status = 0, number = 0;
    curl_easy_getinfo(curl, CURLINFO_HTTP_CONNECTCODE, &status);
    curl_easy_getinfo(curl, CURLINFO_OS_ERRNO, &number);
    if (status >= 300)
        return proxy_refusal(status);
    if (strstr(fault, "Unsupported proxy")) /* which goes on to quote the URL */
        return error_remedy(error_new(ERR_FAILED, "the upstream proxy's URL is not valid"),
                            "correct http_proxy and https_proxy; write @ in a password as %%40");
    if (code != CURLE_COULDNT_CONNECT && code != CURLE_COULDNT_RESOLVE_PROXY)
        return NULL;
    const char *cause = code == CURLE_COULDNT_CONNECT && number ? strerror((int)number) : fault;
    return descriptors_check()
               ?: error_code(error_new(ERR_UNAVAILABLE, "cannot connect to the upstream proxy: %s", cause),
                             "unreachable");
}

void curl_route_clear(CurlRoute *route) {
    curl_slist_free_all(route->connect_to);
    curl_slist_free_all(route->resolve);
    if (route->names)
        curl_share_cleanup(route->names);
    free(route->proxy);
}

void http_route_add(HttpRoute *route, const char *address) {
    size_t used = strlen(route->addresses), room = sizeof route->addresses - used;
    if (strlen(address) + strlen(",") < room)
        snprintf(route->addresses + used, room, "%s%s", used ? "," : "", address);
}
