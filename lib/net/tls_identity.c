#include "lib/net/tls_identity.h"

enum { MAX_CHAIN = 8 };

typedef struct {
    gnutls_pcert_st chain[MAX_CHAIN];
    unsigned length;
    gnutls_privkey_t key;
} Identity;

static Identity within_swarm, for_public;
static json_t *swarm_names;

static gnutls_datum_t datum_of(const char *text) {
    return (gnutls_datum_t){(unsigned char *)text, (unsigned)strlen(text)};
}

/* Credentials are made only because they check that the key belongs to the certificate. */
static int check_pair(const gnutls_datum_t *certificate, const gnutls_datum_t *key) {
    gnutls_certificate_credentials_t credentials;
    int result = gnutls_certificate_allocate_credentials(&credentials);
    if (result < 0)
        return result;
    result = gnutls_certificate_set_x509_key_mem(credentials, certificate, key, GNUTLS_X509_FMT_PEM);
    gnutls_certificate_free_credentials(credentials);
    return result;
}

static Error *load(Identity *identity, const json_t *pair) {
    gnutls_datum_t certificate = datum_of(jstr_or(pair, "certificate", ""));
    gnutls_datum_t key = datum_of(jstr_or(pair, "key", ""));
    identity->length = MAX_CHAIN;
    int result = check_pair(&certificate, &key);
    if (result >= 0)
        result = gnutls_pcert_list_import_x509_raw(identity->chain, &identity->length, &certificate,
                                                   GNUTLS_X509_FMT_PEM, 0);
    if (result >= 0)
        result = gnutls_privkey_init(&identity->key);
    if (result >= 0)
        result = gnutls_privkey_import_x509_raw(identity->key, &key, GNUTLS_X509_FMT_PEM, NULL, 0);
    if (result >= 0)
        return NULL;
    return error_remedy(
        error_new(ERR_INVALID, "load the TLS certificate and key: %s", gnutls_strerror(result)),
        "give PEM files that belong together, the key without a passphrase");
}

Error *tls_identity_load(const json_t *tls) {
    swarm_names = json_incref(jget(tls, "names"));
    Error *err = load(&within_swarm, tls);
    if (!err && jget(tls, "public"))
        err = load(&for_public, jget(tls, "public"));
    return err;
}

int tls_identity_choose(gnutls_session_t session, const gnutls_datum_t *authorities, int authority_count,
                        const gnutls_pk_algorithm_t *algorithms, int algorithm_count, gnutls_pcert_st **chain,
                        unsigned *length, gnutls_privkey_t *key) {
    char name[256] = "";
    gnutls_server_name_get(session, name, &(size_t){sizeof name}, &(unsigned){0}, 0);
    Identity *identity = for_public.key && !json_array_has(swarm_names, name) ? &for_public : &within_swarm;
    *chain = identity->chain;
    *length = identity->length;
    *key = identity->key;
    return 0;
}

int tls_identity_refuse(gnutls_session_t session, const gnutls_datum_t *authorities, int authority_count,
                        const gnutls_pk_algorithm_t *algorithms, int algorithm_count, gnutls_pcert_st **chain,
                        unsigned *length, gnutls_privkey_t *key) {
    return -1;
}

Error *tls_identity_new(const char *certificate, const char *key, gnutls_certificate_credentials_t *out) {
    gnutls_datum_t certificate_pem = datum_of(certificate), key_pem = datum_of(key);
    int result = gnutls_certificate_allocate_credentials(out);
    if (result >= 0) {
        gnutls_certificate_set_flags(*out,
                                     GNUTLS_CERTIFICATE_SKIP_KEY_CERT_MATCH); /* it takes a millisecond */
        result = gnutls_certificate_set_x509_key_mem(*out, &certificate_pem, &key_pem, GNUTLS_X509_FMT_PEM);
    }
    return result < 0 ? error_new(ERR_FAILED, "load a TLS certificate: %s", gnutls_strerror(result)) : NULL;
}
