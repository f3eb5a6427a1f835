#include "lib/oauth/token.h"

#include "lib/net/url.h"
#include "lib/oauth/metadata.h"

enum { TOKEN_MAX_BYTES = 16384, REFRESH_EARLY_MS = 60000, LONGEST_LIFE_S = 10 * 365 * 86400 };

void form_add(Buf *form, const char *name, const char *value) {
    AUTO(char) escaped = value ? url_escape(value) : NULL;
    if (escaped)
        buf_printf(form, "%s%s=%s", form->length ? "&" : "", name, escaped);
}

typedef struct {
    Op op;
    char *user, *password;
} Post;

/* On a connection that was used before, libcurl may send a request twice, which would spend a token twice. */
static void configure(CURL *curl, void *user) {
    const Post *post = user;
    curl_easy_setopt(curl, CURLOPT_FRESH_CONNECT, 1L);
    curl_easy_setopt(curl, CURLOPT_FORBID_REUSE, 1L);
    if (!post->password)
        return;
    curl_easy_setopt(curl, CURLOPT_USERNAME, post->user);
    curl_easy_setopt(curl, CURLOPT_PASSWORD, post->password);
}

static void post_clear(void *self) {
    Post *post = self;
    free(post->user);
    free(post->password);
}

Op *oauth_post_start(const Login *login, const char *endpoint, Buf *form, const HttpRoute *route, Then then) {
    static const OpType type = {.size = sizeof(Post), .clear = post_clear};
    Post *post = op_new(&type, then);
    form_add(form, "client_id", login->client_id);
    if (login->client_method == CLIENT_SECRET_POST)
        form_add(form, "client_secret", login->client_secret);
    if (login->client_method == CLIENT_SECRET_BASIC && login->client_secret) {
        post->user = url_escape(login->client_id);
        post->password = url_escape(login->client_secret);
    }
    AUTO(json_t) headers = json_pack("{s:s}", "Accept", "application/json");
    http_start(&(HttpRequest){.url = endpoint,
                              .route = route,
                              .headers = headers,
                              .body = form,
                              .content_type = "application/x-www-form-urlencoded",
                              .timeout_ms = OAUTH_REPLY_MS,
                              .max_bytes = OAUTH_REPLY_BYTES,
                              .configure = configure},
               THEN(post, op_forward));
    return &post->op;
}

Error *oauth_reply_read(const json_t *response, json_t **out) {
    const json_t *text = jget(response, "body");
    long long status = jint(response, "status");
    AUTO(json_t) body = NULL;
    error_free(json_parse(json_string_value(text) ?: "", json_string_length(text), &body));
    const char *code = jstr(body, "error"), *description = jstr(body, "error_description");
    bool is_passing = status >= 500 || status == 408 || status == 429;
    /* Some servers refuse with a 200. */
    if (code && !is_passing)
        return error_code(error_new(ERR_FAILED, "%s%s%s", oauth_quote(code).text, description ? ": " : "",
                                    oauth_quote(description).text),
                          oauth_quote(code).text);
    if (status / 100 != 2)
        return error_new(is_passing ? ERR_UNAVAILABLE : ERR_FAILED, "HTTP %lld", status);
    if (!json_is_object(body))
        return error_new(ERR_FAILED, "the reply is not a JSON object");
    *out = MOVE(body);
    return NULL;
}

/* NULL unless it can stand in a header. */
static const char *token_of(const json_t *body, const char *key) {
    const char *token = jstr(body, key);
    size_t length = json_string_length(jget(body, key));
    for (size_t i = 0; i < length; i++)
        if (token[i] < ' ' || token[i] > '~')
            return NULL;
    return length && length <= TOKEN_MAX_BYTES ? token : NULL;
}

/* 0 if it is not known. Some servers give the number as a string. */
static int64_t lifetime_ms(const json_t *body) {
    const char *text = jstr(body, "expires_in");
    double seconds = text ? strtod(text, NULL) : jnum(body, "expires_in");
    return seconds > 0 && seconds < LONGEST_LIFE_S ? (int64_t)(seconds * 1000) : 0;
}

Error *login_take_tokens(Login *login, const json_t *body, int64_t now_ms) {
    const char *access = token_of(body, "access_token"), *refresh = token_of(body, "refresh_token"),
               *type = jstr_or(body, "token_type", "Bearer");
    if (refresh)
        text_set(&login->refresh_token, refresh);
    if (!access)
        return error_new(ERR_FAILED, "the reply has no usable access token");
    if (strcasecmp(type, "Bearer") != 0)
        return error_new(ERR_FAILED, "tokens of the type \"%s\" are not supported", oauth_quote(type).text);
    text_set(&login->access_token, access);
    int64_t lasts_ms = lifetime_ms(body);
    login->expires_at_ms = lasts_ms ? now_ms + lasts_ms : 0;
    login->refresh_at_ms = lasts_ms ? login->expires_at_ms - MIN(lasts_ms / 5, REFRESH_EARLY_MS) : 0;
    return NULL;
}
