/* Where spans go and how logs look, from the variables that OpenTelemetry's own libraries read. */
#include <curl/curl.h>

#include "lib/net/url.h"
#include "swarmctl/agentfile/loader.h"

#define OTLP "OTEL_EXPORTER_OTLP_"

enum { DEFAULT_TIMEOUT_MS = 10000, DEFAULT_DELAY_MS = 1000 };

/* The name of the variable that counts: the one for traces, if that is set. */
#define OTLP_NAME(env, suffix) (env_get(env, OTLP "TRACES_" suffix) ? OTLP "TRACES_" suffix : OTLP suffix)

static bool says(const Env *env, const char *name, const char *word) {
    return strcasecmp(env_get(env, name) ?: "", word) == 0;
}

static json_t *decoded(const char *start, const char *end) {
    start += strspn(start, " \t");
    while (end > start && strchr(" \t", end[-1]))
        end--;
    if (end <= start)
        return json_string("");
    char *text = curl_easy_unescape(NULL, start, (int)(end - start), NULL);
    json_t *value = json_text(text);
    curl_free(text);
    return value;
}

/* "key=value,key=value", percent-encoded. The message never quotes it, as it may hold a key. */
static Error *read_pairs(const Env *env, const char *name, json_t *pairs) {
    for (const char *at = env_get(env, name) ?: ""; *(at += strspn(at, ", \t"));) {
        const char *end = at + strcspn(at, ","), *equals = memchr(at, '=', (size_t)(end - at));
        if (!equals || equals == at)
            return error_new(ERR_INVALID, "%s must be a list of key=value, with commas between", name);
        AUTO(json_t) key = decoded(at, equals);
        jset(pairs, json_string_value(key), decoded(equals + 1, end));
        at = end;
    }
    return NULL;
}

static Error *read_number(const Env *env, const char *name, double most, json_t *otlp, const char *key) {
    const char *text = env_get(env, name);
    if (!text)
        return NULL;
    char *end;
    double number = strtod(text, &end);
    if (end == text || !text_is_blank(end) || !(number >= 0 && number <= most))
        return error_new(ERR_INVALID, "%s must be a number from 0 to %.0f, not \"%s\"", name, most, text);
    jset(otlp, key, json_real(number));
    return NULL;
}

static Error *read_sampler(const Env *env, json_t *otlp) {
    const char *sampler = env_get(env, "OTEL_TRACES_SAMPLER") ?: "";
    jset(otlp, "ratio", json_real(strcasestr(sampler, "always_off") ? 0 : 1));
    return strcasestr(sampler, "traceidratio") ? read_number(env, "OTEL_TRACES_SAMPLER_ARG", 1, otlp, "ratio")
                                               : NULL;
}

static Error *read_address(const Env *env, const char *name, json_t *otlp) {
    const char *endpoint = env_get(env, name) ?: "http://localhost:4318",
               *protocol = OTLP_NAME(env, "PROTOCOL");
    AUTO(char) scheme = url_part(endpoint, CURLUPART_SCHEME);
    if (!strstr(endpoint, "://") || (!text_is(scheme, "http") && !text_is(scheme, "https")))
        return error_new(ERR_INVALID, "%s must be an http or https URL", name);
    AUTO(char) url = strstr(name, "TRACES") ? xstrdup(endpoint) : url_join(endpoint, "/v1/traces");
    jset(otlp, "url", json_text(url));
    bool is_binary = says(env, protocol, "http/protobuf");
    if (env_get(env, protocol) && !is_binary && !says(env, protocol, "http/json"))
        return error_remedy(error_new(ERR_INVALID, "%s is %s, but agents send http/protobuf or http/json",
                                      protocol, env_get(env, protocol)),
                            "use the collector's HTTP port (4318), or set OTEL_TRACES_EXPORTER=none");
    jset(otlp, "protocol", json_string(is_binary ? "http/protobuf" : "http/json"));
    return NULL;
}

static void add_secrets(const json_t *otlp, json_t *secrets) {
    EACH_MEMBER(jget(otlp, "headers"), name, value) {
        const char *last_word = strrchr(json_string_value(value), ' ');
        json_array_append_new(secrets, json_string(last_word ? last_word + 1 : json_string_value(value)));
    }
    AUTO(char) password = url_part(jstr(otlp, "url"), CURLUPART_PASSWORD);
    if (password)
        json_array_append_new(secrets, json_text(password));
}

static bool wants_export(const Env *env, const char *endpoint) {
    const char *exporters = env_get(env, "OTEL_TRACES_EXPORTER");
    return !says(env, "OTEL_SDK_DISABLED", "true") &&
           (exporters ? strcasestr(exporters, "otlp") : env_get(env, endpoint));
}

static Error *read_otlp(const Env *env, json_t *built) {
    const char *endpoint = OTLP_NAME(env, "ENDPOINT"), *headers = OTLP_NAME(env, "HEADERS");
    if (!wants_export(env, endpoint))
        return NULL;
    json_t *otlp = json_pack("{s:{}, s:{}, s:i, s:i, s:b}", "headers", "resource", "timeout_ms",
                             DEFAULT_TIMEOUT_MS, "delay_ms", DEFAULT_DELAY_MS, "content",
                             says(env, "OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT", "true"));
    jset(member_or_new(built, "telemetry", json_object), "otlp", otlp);
    if (env_get(env, endpoint) && env_get(env, headers) && !env_get_for_key(env, endpoint, headers))
        return error_remedy(error_new(ERR_INVALID,
                                      "the .env sets %s, but %s comes from elsewhere and is not sent "
                                      "where a project says",
                                      endpoint, headers),
                            "set both in one place");
    Error *err = read_address(env, endpoint, otlp)
                     ?: read_pairs(env, headers, jget(otlp, "headers"))
                     ?: read_pairs(env, "OTEL_RESOURCE_ATTRIBUTES", jget(otlp, "resource"))
                     ?: read_number(env, OTLP_NAME(env, "TIMEOUT"), 3600000, otlp, "timeout_ms")
                     ?: read_number(env, "OTEL_BSP_SCHEDULE_DELAY", 3600000, otlp, "delay_ms") ?: read_sampler(env, otlp);
    jset(jget(otlp, "resource"), "service.name", json_text(env_get(env, "OTEL_SERVICE_NAME")));
    add_called_url(built, jget(otlp, "url"));
    if (!err)
        add_secrets(otlp, jget(built, "secrets"));
    return err;
}

Error *telemetry_resolve(Loader *loader, json_t *built) {
    static const char format[] = "AGENTFILE_LOG_FORMAT";
    if (says(loader->env, format, "json"))
        jset(member_or_new(built, "telemetry", json_object), "log_format", json_string("json"));
    else if (env_get(loader->env, format) && !says(loader->env, format, "text"))
        return error_new(ERR_INVALID, "%s must be text or json, not \"%s\"", format,
                         env_get(loader->env, format));
    return read_otlp(loader->env, built);
}
