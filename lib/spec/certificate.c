#include "lib/spec/certificate.h"

#include <arpa/inet.h>
#include <gnutls/x509.h>
#include <time.h>

#include "lib/base/id.h"

/* They last as long as what holds them. The day of slack is for nodes whose clocks are behind. */
enum { DAY_S = 86400, LIFE_DAYS = 3650, SERIAL_BYTES = 16 };

ROW_TABLE(key_pair_table, KeyPair, "Key pair", ROW_TEXT(KeyPair, certificate, ""),
          ROW_TEXT(KeyPair, key, ""));

typedef struct {
    gnutls_x509_crt_t certificate;
    gnutls_x509_privkey_t key;
} Pair;

static void pair_clear(Pair *pair) {
    gnutls_x509_crt_deinit(pair->certificate);
    gnutls_x509_privkey_deinit(pair->key);
}
#define AUTO_PAIR __attribute__((cleanup(pair_clear))) Pair

static int pair_init(Pair *pair) {
    return gnutls_x509_crt_init(&pair->certificate) ?: gnutls_x509_privkey_init(&pair->key);
}

static int pair_import(Pair *pair, const KeyPair *pem) {
    const char *certificate = pem->certificate ?: "", *key = pem->key ?: "";
    return pair_init(pair)
               ?: gnutls_x509_crt_import(pair->certificate, &(gnutls_datum_t){(unsigned char *)certificate, strlen(certificate)}, GNUTLS_X509_FMT_PEM)
               ?: gnutls_x509_privkey_import(pair->key, &(gnutls_datum_t){(unsigned char *)key, strlen(key)}, GNUTLS_X509_FMT_PEM);
}

static int pair_begin(Pair *pair, const char *name, bool is_authority) {
    time_t now = time(NULL);
    Id serial = id_new();
    int result = pair_init(pair)
                     ?: gnutls_x509_privkey_generate(pair->key, GNUTLS_PK_ECDSA,
                                                     GNUTLS_CURVE_TO_BITS(GNUTLS_ECC_CURVE_SECP256R1), 0);
    gnutls_x509_crt_t certificate = pair->certificate;
    unsigned char key_id[64];
    size_t key_id_size = sizeof key_id;
    return result ?: gnutls_x509_crt_set_version(certificate, 3)
               ?: gnutls_x509_crt_set_serial(certificate, serial.text + SERIAL_BYTES, SERIAL_BYTES)
               ?: gnutls_x509_crt_set_dn_by_oid(certificate, GNUTLS_OID_X520_COMMON_NAME, 0, name, MIN(strlen(name), 64))
               ?: gnutls_x509_crt_set_activation_time(certificate, now - DAY_S)
               ?: gnutls_x509_crt_set_expiration_time(certificate, now + (time_t)LIFE_DAYS * DAY_S)
               ?: gnutls_x509_crt_set_key(certificate, pair->key)
               ?: gnutls_x509_crt_get_key_id(certificate, 0, key_id, &key_id_size)
               ?: gnutls_x509_crt_set_subject_key_id(certificate, key_id, key_id_size)
               ?: gnutls_x509_crt_set_basic_constraints(certificate, is_authority, is_authority ? 0 : -1)
               ?: gnutls_x509_crt_set_key_usage(certificate, is_authority ? GNUTLS_KEY_KEY_CERT_SIGN : GNUTLS_KEY_DIGITAL_SIGNATURE)
               ?: gnutls_x509_crt_set_key_purpose_oid(certificate, GNUTLS_KP_TLS_WWW_SERVER, false);
}

static int sign(const Pair *pair, const Pair *issuer) {
    unsigned char key_id[64];
    size_t size = sizeof key_id;
    return gnutls_x509_crt_get_key_id(issuer->certificate, 0, key_id, &size)
               ?: gnutls_x509_crt_set_authority_key_id(pair->certificate, key_id, size)
               ?: gnutls_x509_crt_sign2(pair->certificate, issuer->certificate, issuer->key, GNUTLS_DIG_SHA256, 0);
}

static Error *pair_export(const Pair *pair, int result, KeyPair *out) {
    gnutls_datum_t certificate = {0}, key = {0};
    result = result ?: gnutls_x509_crt_export2(pair->certificate, GNUTLS_X509_FMT_PEM, &certificate)
                    ?: gnutls_x509_privkey_export2(pair->key, GNUTLS_X509_FMT_PEM, &key);
    if (!result)
        *out = (KeyPair){xstrndup((char *)certificate.data, certificate.size),
                         xstrndup((char *)key.data, key.size)};
    gnutls_free(certificate.data);
    gnutls_free(key.data);
    return result ? error_new(ERR_FAILED, "make a certificate: %s", gnutls_strerror(result)) : NULL;
}

Error *certificate_new_authority(const char *owner, KeyPair *out) {
    AUTO_PAIR pair = {0};
    AUTO(char) name = xformat("swarm %s", owner);
    return pair_export(&pair, pair_begin(&pair, name, true) ?: sign(&pair, &pair), out);
}

static int add_name(const Pair *pair, const char *name) {
    struct in6_addr address;
    bool is_ipv6 = strchr(name, ':');
    if (inet_pton(is_ipv6 ? AF_INET6 : AF_INET, name, &address) == 1)
        return gnutls_x509_crt_set_subject_alt_name(pair->certificate, GNUTLS_SAN_IPADDRESS, &address,
                                                    is_ipv6 ? sizeof address : sizeof(struct in_addr),
                                                    GNUTLS_FSAN_APPEND);
    return gnutls_x509_crt_set_subject_alt_name(pair->certificate, GNUTLS_SAN_DNSNAME, name, strlen(name),
                                                GNUTLS_FSAN_APPEND);
}

Error *certificate_issue(const KeyPair *authority, const TextList *names, KeyPair *out) {
    AUTO_PAIR issuer = {0};
    AUTO_PAIR pair = {0};
    int result = pair_import(&issuer, authority) ?: pair_begin(&pair, names->items[0], false);
    EACH_OF(*names, name)
        result = result ?: add_name(&pair, *name);
    return pair_export(&pair, result ?: sign(&pair, &issuer), out);
}

Error *certificate_check(const KeyPair *pem) {
    AUTO_PAIR pair = {0};
    int result = pair_import(&pair, pem);
    return result ? error_new(ERR_INVALID, "read a certificate and its key: %s", gnutls_strerror(result))
                  : NULL;
}
