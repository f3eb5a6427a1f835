#include "agentd/model/window.h"

#include "agentd/model/failure.h"
#include "lib/base/sequence.h"
#include "lib/net/http_client.h"
#include "lib/net/url.h"

enum { KEEP_MS = 30000, OLLAMA_DEFAULT = 4096 };

typedef struct {
    Sequence sequence;
    ExpiringNumbers *known;
    const Model *model;
    uint64_t idle_ms;
    char *key;
    const struct Server *server;
} Probe;

typedef struct Server {
    const char *name;
    const char *load_path; /* optional: a POST that loads the model, as only a loaded one has a size */
    const char *path;
    int64_t (*read)(const json_t *page, const char *model);
    int64_t default_tokens;
} Server;

static int64_t read_ollama(const json_t *page, const char *model) {
    AUTO(char) tagged = xformat("%s:latest", model);
    EACH_ITEM(jget(page, "models"), loaded) {
        const char *name = jstr_or(loaded, "name", "");
        if (strcasecmp(name, model) == 0 || strcasecmp(name, tagged) == 0)
            return jint(loaded, "context_length");
    }
    return 0;
}

static int64_t read_llama(const json_t *page, const char *model) {
    return jint(jget(page, "default_generation_settings"), "n_ctx");
}

static int64_t read_vllm(const json_t *page, const char *model) {
    EACH_ITEM(jget(page, "data"), served)
        if (jstr_is(served, "id", model))
            return jint(served, "max_model_len");
    return 0;
}

static const Server servers[] = {
    {"ollama", "/api/generate", "/api/ps", read_ollama, OLLAMA_DEFAULT},
    {"llama.cpp", NULL, "/props", read_llama, 0},
    {"vllm", NULL, "/v1/models", read_vllm, 0},
};

static Op *ask(Probe *probe, const char *path, const json_t *body) {
    AUTO(char) root = url_join(probe->model->base_url, "");
    if (text_ends_with(root, "/v1/"))
        root[strlen(root) - strlen("v1/")] = '\0';
    AUTO(char) url = url_join(root, path);
    HttpRequest request = {
        .url = url, .bearer = probe->model->api_key, .json = body, .idle_ms = probe->idle_ms};
    return http_start(&request, NEXT(probe));
}

/* A server that is down or loading must not be taken for one with the default size. */
static Error *check_ready(const json_t *response) {
    if (jint(response, "status") < 500)
        return NULL;
    AUTO(Error) err = failure_from_response(response, &(int64_t){0});
    return err->kind == ERR_UNAVAILABLE || failure_of(err) == FAILURE_LOADING ? MOVE(err) : NULL;
}

static Op *recall(void *self) {
    Probe *probe = self;
    int64_t tokens = expiring_get(probe->known, probe->key);
    return !probe->server || tokens ? sequence_end(self, NULL, tokens ? json_integer(tokens) : NULL) : NULL;
}

/* A refusal to load is reported by the real request. */
static Op *load_model(void *self) {
    Probe *probe = self;
    if (!probe->server->load_path)
        return NULL;
    AUTO(json_t) body = json_pack("{s:s, s:b}", "model", probe->model->model, "stream", false);
    return ask(probe, probe->server->load_path, body);
}

static Op *ask_for_size(void *self) {
    Probe *probe = self;
    return ask(probe, probe->server->path, NULL);
}

static Op *read_size(void *self) {
    Probe *probe = self;
    const json_t *response = probe->sequence.last;
    Error *err = check_ready(response);
    AUTO(json_t) page = NULL;
    const char *body = jstr_or(response, "body", "");
    error_free(json_parse(body, strlen(body), &page));
    json_int_t tokens = probe->server->read(page, probe->model->model);
    if (tokens > 0)
        expiring_set(probe->known, probe->key, tokens, KEEP_MS);
    else if (!probe->model->exact_window)
        tokens = probe->server->default_tokens;
    return sequence_end(self, err, !err && tokens > 0 ? json_integer(tokens) : NULL);
}

static void probe_clear(void *self) {
    free(((Probe *)self)->key);
}

Op *window_learn_start(ExpiringNumbers *known, const Model *model, uint64_t idle_ms, Then then) {
    static Step *const steps[] = {recall, load_model, ask_for_size, read_size, NULL};
    Probe *probe = sequence_new(sizeof *probe, probe_clear, then);
    probe->known = known;
    probe->model = model;
    probe->idle_ms = idle_ms;
    probe->key = xformat("%s %s", model->base_url, model->model);
    for (size_t i = 0; i < COUNT(servers); i++)
        if (text_is(model->probe, servers[i].name))
            probe->server = &servers[i];
    return sequence_run(probe, steps);
}
