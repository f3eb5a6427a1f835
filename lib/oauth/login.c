#include "lib/oauth/login.h"

#include "lib/base/base64.h"
#include "lib/base/redact.h"
#include "lib/base/seal.h"

const char *const client_methods[] = {"none", "client_secret_post", "client_secret_basic", NULL};

#define LOGIN_TEXT(member, ...) ROW_TEXT(Login, member, "", __VA_ARGS__)
const RowTable login_table = {
    "Login", sizeof(Login),
    ROWS(LOGIN_TEXT(url, .required = true), LOGIN_TEXT(name), LOGIN_TEXT(id, .required = true),
         ROW_INT(Login, generation, ""), LOGIN_TEXT(issuer), LOGIN_TEXT(resource), LOGIN_TEXT(token_endpoint),
         LOGIN_TEXT(revocation_endpoint), LOGIN_TEXT(client_id), LOGIN_TEXT(client_secret),
         ROW_CHOICE(Login, client_method, client_methods, ""), LOGIN_TEXT(scope), LOGIN_TEXT(access_token),
         LOGIN_TEXT(refresh_token), ROW_INT(Login, refresh_at_ms, ""), ROW_INT(Login, expires_at_ms, ""),
         ROW_FLAG(Login, is_refreshing, ""), LOGIN_TEXT(ended)),
    .skips_unknown = true};

ROW_TABLE(logins_table, Logins, "Logins", ROW_LIST(Logins, all, login_table, "", .key = "logins"));

void login_clear(Login *login) {
    rows_clear(&login_table, login);
}

void login_register_secrets(const Login *login) {
    AUTO(char) refresh_name = xformat("refresh %s", login->url);
    redact_add_rotating(login->url, login->access_token);
    redact_add_rotating(refresh_name, login->refresh_token);
    redact_add_secret(login->client_secret);
}

void logins_clear(Logins *logins) {
    rows_clear(&logins_table, logins);
}

Login *logins_find(const Logins *logins, const char *url) {
    EACH_OF(logins->all, login)
        if (text_is(login->url, url))
            return login;
    return NULL;
}

void logins_put(Logins *logins, const Login *login) {
    Login *slot = logins_find(logins, login->url) ?: LIST_ADD(logins->all);
    if (text_is(slot->id, login->id) && slot->generation >= login->generation)
        return;
    login_clear(slot);
    rows_copy(&login_table, login, slot);
}

void logins_put_all(Logins *logins, const Logins *more) {
    EACH_OF(more->all, login)
        logins_put(logins, login);
}

/* The hash of the bare token is stored with the dashboard's sessions, so it must not be the key. */
static char *secret_of(const char *admin_token) {
    return xformat("logins:%s", admin_token);
}

char *logins_seal(const Logins *logins, const char *admin_token) {
    AUTO(json_t) json = rows_write(&logins_table, logins);
    AUTO(char) secret = secret_of(admin_token);
    AUTO_BUF sealed = {0};
    seal_json(json, secret, &sealed);
    Buf text = {0};
    base64_add_encoded(&text, sealed.data, sealed.length);
    return buf_take(&text);
}

Error *logins_unseal(const char *text, const char *admin_token, Logins *out) {
    if (!*text)
        return NULL;
    AUTO(char) secret = secret_of(admin_token);
    AUTO_BUF sealed = {0};
    AUTO(json_t) json = base64_add_decoded(&sealed, text) ? unseal_json(&sealed, secret) : NULL;
    if (!json)
        return error_new(ERR_INVALID, "the sign-ins are damaged, or belong to another swarm");
    return rows_read(&logins_table, json, out);
}
