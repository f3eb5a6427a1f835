#include "swarmctl/login/authorize.h"

#include <sodium.h>

#include "lib/base/id.h"
#include "lib/oauth/token.h"
#include "swarmctl/login/callback.h"
#include "swarmctl/login/discovery.h"
#include "swarmctl/login/reach.h"
#include "swarmctl/login/registration.h"
#include "swarmctl/terminal/browser.h"
#include "swarmctl/terminal/line.h"
#include "swarmctl/terminal/output.h"

#define DEFAULT_REDIRECT "http://127.0.0.1:${callbackPort}/callback"

typedef struct {
    const LoginTarget *target;
    const AuthorizeOptions *options;
    Login *login;
    Discovery found;
    char *state, *verifier, *redirect_uri;
    CallbackServer *callback;
    json_t *answer; /* what the browser brought back */
} Flow;

static void flow_clear(Flow *flow) {
    callback_close(flow->callback);
    discovery_clear(&flow->found);
    json_decref(flow->answer);
    free(flow->state);
    free(flow->verifier);
    free(flow->redirect_uri);
}

static void add_scopes(char **scopes, const TextList *more) {
    AUTO_BUF words = {0};
    EACH_OF(*more, scope)
        buf_printf(&words, "%s ", *scope);
    scopes_add(scopes, words.data);
}

static void choose_scopes(const Flow *flow) {
    const Discovery *found = &flow->found;
    const Login *former = flow->options->former;
    char **scope = &flow->login->scope;
    add_scopes(scope, &flow->target->options.scopes);
    if (!*scope)
        scopes_add(scope, found->challenge.scope);
    if (!*scope)
        add_scopes(scope, &found->resource.scopes_supported);
    if (former && text_is(former->issuer, found->issuer.issuer))
        scopes_add(scope, former->scope);
    EACH_ITEM(flow->options->scopes, given)
        scopes_add(scope, json_string_value(given));
    /* By itself it would replace the server's default scopes. */
    if (*scope && text_list_has(&found->issuer.scopes_supported, "offline_access"))
        scopes_add(scope, "offline_access");
}

static Error *prepare(Flow *flow) {
    const LoginTarget *target = flow->target;
    const IssuerMetadata *issuer = &flow->found.issuer;
    *flow->login = (Login){.url = xstrdup(target->url),
                           .name = xstrdup(target->name),
                           .id = xstrdup(id_new().text),
                           .issuer = xstrdup(issuer->issuer),
                           .resource = xstrdup(flow->found.resource.resource),
                           .token_endpoint = xstrdup(issuer->token_endpoint),
                           .revocation_endpoint = xstrdup(issuer->revocation_endpoint)};
    choose_scopes(flow);
    /* Nobody should sign in for a code that cannot be redeemed. */
    Error *err = reach_check_page(target, issuer->authorization_endpoint)
                     ?: reach_route(target, issuer->token_endpoint, &(HttpRoute){0})
                     ?: callback_open((int)target->options.callback_port, flow->state, &flow->callback);
    if (err)
        return err;
    AUTO(json_t) values = json_pack("{s:o}", "callbackPort", json_textf("%d", callback_port(flow->callback)));
    AUTO_BUF redirect = {0};
    const char *given = target->options.redirect_url;
    text_add_filled(&redirect, text_is_blank(given) ? DEFAULT_REDIRECT : given, values);
    flow->redirect_uri = buf_take(&redirect);
    return choose_client(target, issuer, flow->options->former, flow->redirect_uri, flow->login);
}

static char *page_address(const Flow *flow) {
    enum { VARIANT = sodium_base64_VARIANT_URLSAFE_NO_PADDING };
    unsigned char digest[crypto_hash_sha256_BYTES];
    char challenge[sodium_base64_ENCODED_LEN(sizeof digest, VARIANT)];
    crypto_hash_sha256(digest, (unsigned char *)flow->verifier, strlen(flow->verifier));
    const Login *login = flow->login;
    AUTO_BUF query = {0};
    form_add(&query, "response_type", "code");
    form_add(&query, "client_id", login->client_id);
    form_add(&query, "redirect_uri", flow->redirect_uri);
    form_add(&query, "state", flow->state);
    form_add(&query, "code_challenge",
             sodium_bin2base64(challenge, sizeof challenge, digest, sizeof digest, VARIANT));
    form_add(&query, "code_challenge_method", "S256");
    form_add(&query, "resource", login->resource);
    form_add(&query, "scope", login->scope);
    if (words_have(login->scope ?: "", "offline_access")) /* OpenID Connect ignores the scope without it */
        form_add(&query, "prompt", "consent");
    const char *endpoint = flow->found.issuer.authorization_endpoint;
    return xformat("%s%c%s", endpoint, strchr(endpoint, '?') ? '&' : '?', query.data);
}

static Error *ask_user(Flow *flow) {
    AUTO(char) address = page_address(flow);
    /* The name is the agentfile's choice, so the user is also told who gets the token. */
    output_progress("To sign in to %s (%s), open this address:", flow->target->name, flow->login->resource);
    output(flow->options->keeps_stdout ? stderr : stdout, PLAIN, "%s\n", address);
    fflush(stdout);
    bool opens = flow->options->opens_browser && browser_is_present();
    AUTO(Error) unopened = opens ? browser_open(address) : NULL;
    if (unopened)
        output_progress("No browser was opened: %s", unopened->message);
    bool takes_paste = !opens || unopened || line_has_terminal();
    if (takes_paste)
        output_progress("A browser on another machine ends at a page that does not load. Paste that page's "
                        "address here.");
    return callback_wait(flow->callback, takes_paste, &flow->answer);
}

/* An answer from another issuer is not acted on, nor even shown (RFC 9207). */
static Error *check_answer(const Flow *flow) {
    const IssuerMetadata *issuer = &flow->found.issuer;
    const json_t *named = jget(flow->answer, "iss");
    AUTO(json_t) expected = json_text(issuer->issuer);
    if (named ? !json_equal(named, expected) : issuer->authorization_response_iss_parameter_supported)
        return error_new(ERR_FAILED, "the answer does not name %s as its issuer, so it was not used",
                         oauth_quote(issuer->issuer).text);
    const char *code = jstr(flow->answer, "error"), *description = jstr(flow->answer, "error_description");
    return code ? error_new(ERR_FAILED, "the authorization server refused: %s%s%s", oauth_quote(code).text,
                            description ? ": " : "", oauth_quote(description).text)
                : NULL;
}

static Error *post(const LoginTarget *target, const Login *login, const char *endpoint, Buf *form,
                   json_t **response) {
    HttpRoute route;
    login_register_secrets(login);
    return reach_route(target, endpoint, &route)
               ?: AWAIT(response, oauth_post_start(login, endpoint, form, &route, AWAITED));
}

static Error *request_tokens(const Flow *flow) {
    Login *login = flow->login;
    AUTO_BUF form = {0};
    form_add(&form, "grant_type", "authorization_code");
    form_add(&form, "code", jstr(flow->answer, "code"));
    form_add(&form, "redirect_uri", flow->redirect_uri);
    form_add(&form, "code_verifier", flow->verifier);
    form_add(&form, "resource", login->resource);
    AUTO(json_t) response = NULL;
    AUTO(json_t) body = NULL;
    return post(flow->target, login, login->token_endpoint, &form, &response) ?: oauth_reply_read(response, &body)
               ?: login_take_tokens(login, body, clock_unix_ms());
}

/* A server may hold a client to one way of sending its secret, and the agentfile does not say which. */
static Error *redeem_code(const Flow *flow) {
    Login *login = flow->login;
    Error *err = request_tokens(flow);
    if (err && words_have("invalid_client unauthorized_client", err->code) &&
        login->client_method == CLIENT_SECRET_POST) {
        error_free(err);
        login->client_method = CLIENT_SECRET_BASIC;
        err = request_tokens(flow);
    }
    return error_wrap(err, "get the tokens");
}

Error *authorize(const LoginTarget *target, const AuthorizeOptions *options, Login *login) {
    __attribute__((cleanup(flow_clear))) Flow flow = {
        .target = target, .options = options, .login = login, .state = token_new(), .verifier = token_new()};
    Error *err = discover(target, &flow.found) ?: prepare(&flow) ?: ask_user(&flow) ?: check_answer(&flow) ?: redeem_code(&flow);
    callback_reply(flow.callback, err);
    return err;
}

static Error *revoke_one(const LoginTarget *target, const Login *login, const char *kind, const char *token) {
    if (!token)
        return NULL;
    AUTO_BUF form = {0};
    form_add(&form, "token", token);
    form_add(&form, "token_type_hint", kind);
    AUTO(json_t) response = NULL;
    AUTO(json_t) unused = NULL;
    Error *err = post(target, login, login->revocation_endpoint, &form, &response);
    return err || jint(response, "status") / 100 == 2 ? err : oauth_reply_read(response, &unused);
}

Error *revoke_tokens(const LoginTarget *target, const Login *login) {
    if (!login->revocation_endpoint)
        return error_new(ERR_METHOD, "the authorization server has no way to revoke them");
    Error *err = revoke_one(target, login, "refresh_token", login->refresh_token);
    if (err)
        return err;
    /* Many servers cannot revoke an access token, or have just done so with the refresh token. */
    AUTO(Error) access_err = revoke_one(target, login, "access_token", login->access_token);
    return login->refresh_token ? NULL : MOVE(access_err);
}
