#include "swarmctl/agentfile/mcp/docker_run.h"

#include "swarmctl/agentfile/grants/grants.h"

typedef struct {
    Loader *loader;
    const json_t *written; /* the argument at hand */
    const json_t *toolset; /* as it was written */
    json_t *env, *run;
} Reading;

static void refuse(const Reading *reading, const char *what, const char *alternative) {
    problem_hint(
        report_value(reading->loader, PROBLEM_UNSUPPORTED, reading->written, "%s is not supported", what),
        "%s", alternative);
}

/* A name alone takes the value that the docker command would have, if there is one. */
static void read_variable(const Reading *reading, const char *text) {
    const char *sign = strchrnul(text, '=');
    AUTO(char) name = xstrndup(text, (size_t)(sign - text));
    const char *value = *sign ? sign + 1 : jstr(jget(reading->toolset, "env"), name);
    if (!value && (value = env_get(reading->loader->env, name)))
        grants_add_toolset_variable(reading->loader, reading->toolset, name);
    jset(reading->env, name, json_text(value));
}

static void add_volume(const Reading *reading, const char *source, const char *target, bool read_only) {
    if (!source || !target || !*source || !strchr("/.~", *source)) {
        refuse(reading, "a mount that is no path on the host",
               "write a folder, such as ./data:/data or ${env.HOME}/data:/data");
    } else if (text_ends_with(source, ".sock")) {
        refuse(reading, "mounting a socket",
               "tools never get the engine; start the server yourself, and give its URL under remote");
    } else if (check_mount_point(target)) {
        report_value(reading->loader, PROBLEM_ERROR, reading->written, "a mount point %s",
                     check_mount_point(target));
    } else {
        AUTO(char) path = path_resolve(reading->loader->workdir, source);
        json_array_append_new(jget(reading->run, "volumes"),
                              json_pack("{so so sb}", "source", json_text(path), "target", json_text(target),
                                        "read_only", read_only));
    }
}

static void read_volume(const Reading *reading, const char *text) {
    AUTO(char) copy = xstrdup(text);
    char *options = copy;
    const char *source = strsep(&options, ":"), *target = strsep(&options, ":");
    bool read_only = false;
    for (const char *option; (option = strsep(&options, ","));)
        read_only |= text_is(option, "ro");
    add_volume(reading, source, target, read_only);
}

static void read_mount(const Reading *reading, const char *text) {
    AUTO(char) copy = xstrdup(text);
    const char *source = NULL, *target = NULL;
    bool binds = false, read_only = false;
    for (char *rest = copy, *value; (value = strsep(&rest, ","));) {
        const char *key = strsep(&value, "=");
        source = words_have("source src", key) ? value : source;
        target = words_have("target dst destination", key) ? value : target;
        binds |= text_is(key, "type") && text_is(value, "bind");
        read_only |= words_have("readonly ro", key) && !words_have("false 0", value);
    }
    add_volume(reading, binds ? source : NULL, target, read_only);
}

static void read_entrypoint(const Reading *reading, const char *text) {
    jset(reading->run, "entrypoint", json_text(text));
}

static void read_workdir(const Reading *reading, const char *text) {
    jset(reading->run, "workdir", json_text(text));
}

static void read_network(const Reading *reading, const char *text) {
    if (!words_have("bridge default", text))
        refuse(reading, "choosing the server's network", "remove it, and the server joins the swarm's");
}

static void read_pull(const Reading *reading, const char *text) {
    if (!text_is(text, "missing"))
        report_value(reading->loader, PROBLEM_WARNING, reading->written,
                     "the image is pulled if it is missing, whatever --pull says");
}

/* Those with no `read` ask for what a sidecar has anyway, or change nothing that the server does. */
typedef struct {
    const char *names;
    bool has_value;
    void (*read)(const Reading *reading, const char *value);
} Option;

static const Option options[] = {
    {"-i --interactive -t --tty -it -ti --rm --init -q --quiet --read-only", false, NULL},
    {"--name -l --label --cap-drop", true, NULL},
    {"-e --env", true, read_variable},
    {"-v --volume", true, read_volume},
    {"--mount", true, read_mount},
    {"--entrypoint", true, read_entrypoint},
    {"-w --workdir", true, read_workdir},
    {"--network --net", true, read_network},
    {"--pull", true, read_pull},
};

static const Option *option_named(const char *name) {
    for (size_t i = 0; i < COUNT(options); i++)
        if (words_have(options[i].names, name))
            return &options[i];
    return NULL;
}

/* Reads the option at `*at` and moves past it. False if it is not known, as then neither is its length. */
static bool read_option(Reading *reading, const json_t *args, size_t *at) {
    reading->written = json_array_get(args, (*at)++);
    const char *text = json_string_value(reading->written);
    size_t length = text[1] == '-' || option_named(text) ? strcspn(text, "=") : strnlen(text, 2);
    AUTO(char) name = xstrndup(text, length);
    const Option *option = option_named(name);
    if (!option || (!option->has_value && text[length] && text[length] != '=')) {
        AUTO(char) what = xformat("docker run's option %.*s", (int)strcspn(text, "="), text);
        refuse(reading, what,
               "the image runs unprivileged beside the agent, with -e, -v, --mount, -w and --entrypoint; "
               "for more, start it yourself and give its URL under remote");
        return false;
    }
    const char *value = text + length + (text[length] == '=');
    if (option->has_value && !text[length] && *at < json_array_size(args))
        value = json_string_value(reading->written = json_array_get(args, (*at)++));
    if (option->read)
        option->read(reading, value);
    return true;
}

static const char *word_at(const json_t *args, size_t at) {
    return json_string_value(json_array_get(args, at)) ?: "";
}

void docker_run_translate(Loader *loader, json_t *toolset) {
    if (!words_have("docker podman", basename(jstr_or(toolset, "command", ""))))
        return;
    const json_t *args = jget(toolset, "args");
    AUTO(json_t) env = json_object();
    AUTO(json_t) run = json_pack("{s[]}", "volumes");
    Reading reading = {loader, jget(toolset, "command"), toolset, env, run};
    size_t at = text_is(word_at(args, 0), "container");
    if (!text_is(word_at(args, at++), "run")) {
        refuse(&reading, "any docker command but \"docker run\"",
               "tools never get the engine; name each server with ref: docker:NAME");
        return;
    }
    while (*word_at(args, at) == '-')
        if (!read_option(&reading, args, &at))
            return;
    const char *image = word_at(args, at++), *last_part = basename(image);
    if (!*image || text_is(image, "host")) {
        report_value(loader, PROBLEM_ERROR, jget(toolset, "command"), "docker run needs an image");
        return;
    }
    json_t *own_args = json_array();
    while (at < json_array_size(args))
        json_array_append(own_args, json_array_get(args, at++));
    if (!jget(toolset, "servers") && !jget(toolset, "name"))
        jset(toolset, "servers", json_pack("[o]", json_textn(last_part, strcspn(last_part, ":@"))));
    jset(toolset, "sidecar", json_pack("{ss sO}", "image", image, "run", run));
    jset(toolset, "args", own_args);
    jset(toolset, "env", MOVE(env));
    json_object_del(toolset, "command");
}

void docker_run_complete(json_t *toolset, const json_t *image_config) {
    const json_t *run = jget(jget(toolset, "sidecar"), "run"), *args = jget(toolset, "args");
    const char *entrypoint = jstr(run, "entrypoint"),
               *workdir = jstr(run, "workdir") ?: jstr(image_config, "WorkingDir");
    json_t *line = json_array();
    if (!text_is_blank(entrypoint))
        json_array_append_new(line, json_string(entrypoint));
    json_array_extend(line, entrypoint ? NULL : jget(image_config, "Entrypoint"));
    json_array_extend(line, entrypoint || json_array_size(args) ? (json_t *)args : jget(image_config, "Cmd"));
    jset(toolset, "command", json_incref(json_array_get(line, 0)));
    json_array_remove(line, 0);
    jset(toolset, "args", line);
    jset(toolset, "cwd", json_string(text_is_blank(workdir) ? "/" : workdir));
}
