#include "swarmctl/login/registration.h"

#include "lib/oauth/token.h"
#include "swarmctl/login/reach.h"

static bool offers(const IssuerMetadata *issuer, ClientMethod method) {
    return text_list_has(&issuer->token_endpoint_auth_methods_supported, client_methods[method]);
}

/* A server that lists no methods takes Basic authentication. */
static ClientMethod method_for_secret(const IssuerMetadata *issuer) {
    return offers(issuer, CLIENT_SECRET_POST) ? CLIENT_SECRET_POST : CLIENT_SECRET_BASIC;
}

static Error *take_registration(const json_t *reply, const IssuerMetadata *issuer, Login *login) {
    const char *method = jstr(reply, "token_endpoint_auth_method");
    if (text_is_blank(jstr(reply, "client_id")))
        return error_new(ERR_FAILED, "the reply has no client_id");
    login->client_id = xstrdup(jstr(reply, "client_id"));
    if (!text_is_blank(jstr(reply, "client_secret")))
        login->client_secret = xstrdup(jstr(reply, "client_secret"));
    login->client_method = login->client_secret ? method_for_secret(issuer) : CLIENT_PUBLIC;
    for (int i = 0; method && client_methods[i]; i++)
        if (text_is(method, client_methods[i])) {
            login->client_method = login->client_secret ? (ClientMethod)i : CLIENT_PUBLIC;
            return NULL;
        }
    return method ? error_new(ERR_FAILED, "the client authentication \"%s\" is not supported",
                              oauth_quote(method).text)
                  : NULL;
}

/* Each sign-in registers anew, as a registration is bound to the callback's port and to the scopes. */
static Error *register_client(const LoginTarget *target, const IssuerMetadata *issuer,
                              const char *redirect_uri, Login *login) {
    bool may_be_public =
        offers(issuer, CLIENT_PUBLIC) || !issuer->token_endpoint_auth_methods_supported.count;
    AUTO(json_t) client = json_pack(
        "{s:s, s:s, s:[o], s:[s,s], s:[s], s:s, s:s*}", "client_name", "swarmctl", "application_type",
        "native", "redirect_uris", json_text(redirect_uri), "grant_types", "authorization_code",
        "refresh_token", "response_types", "code", "token_endpoint_auth_method",
        client_methods[may_be_public ? CLIENT_PUBLIC : method_for_secret(issuer)], "scope", login->scope);
    AUTO(json_t) response = NULL;
    AUTO(json_t) reply = NULL;
    Error *err = reach_request(target, (HttpRequest){.url = issuer->registration_endpoint, .json = client}, &response)
                     ?: oauth_reply_read(response, &reply) ?: take_registration(reply, issuer, login);
    if (error_is(err, ERR_FAILED) && !err->remedy)
        err = error_remedy(err, "register a client there yourself, and give it as `remote.oauth.clientId`");
    return error_wrap(err, "register with the authorization server");
}

Error *choose_client(const LoginTarget *target, const IssuerMetadata *issuer, const Login *former,
                     const char *redirect_uri, Login *login) {
    const OauthOptions *given = &target->options;
    bool has_secret = !text_is_blank(given->client_secret);
    bool is_document = given->client_id && text_after(given->client_id, "https://") && !has_secret;
    bool is_unusable =
        text_is_blank(given->client_id) || (is_document && !issuer->client_id_metadata_document_supported);
    if (is_unusable && issuer->registration_endpoint)
        return register_client(target, issuer, redirect_uri, login);
    if (text_is_blank(given->client_id))
        return error_remedy(
            error_new(ERR_INVALID, "the authorization server does not register clients by itself"),
            "give `remote.oauth.clientId`: a client that you register there%s",
            issuer->client_id_metadata_document_supported
                ? ", or the https URL of your client ID metadata document"
                : "");
    if (!is_document && former && text_is(former->client_id, given->client_id) &&
        !text_is(former->issuer, issuer->issuer))
        return error_remedy(error_new(ERR_CONFLICT,
                                      "the client was used with %s, and the server now names %s",
                                      oauth_quote(former->issuer).text, oauth_quote(issuer->issuer).text),
                            "if the client is registered there too, swarmctl logout first");
    login->client_id = xstrdup(given->client_id);
    login->client_secret = has_secret ? xstrdup(given->client_secret) : NULL;
    login->client_method = has_secret ? method_for_secret(issuer) : CLIENT_PUBLIC;
    return NULL;
}
