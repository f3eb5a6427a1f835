/* Writes a starter that runs as it is: on a model whose key is set, or else on scripted replies. */
#include <fcntl.h>

#include "lib/base/embed.h"
#include "lib/base/file.h"
#include "swarmctl/agentfile/agentfile.h"
#include "swarmctl/agentfile/keys/values.h"
#include "swarmctl/agentfile/models/providers.h"
#include "swarmctl/args/verb.h"
#include "swarmctl/terminal/output.h"

EMBED(starter_agentfile, "swarmctl/verbs/init_agentfile.yaml");
EMBED(starter_replies, "swarmctl/verbs/init_replies.yaml");

static const char marker[] = "MODEL_GOES_HERE", scripted[] = "scripted/replies.yaml";

static Error *create(const char *path, const char *text) {
    AUTO_FD fd = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
    if (fd < 0 && errno == EEXIST)
        return error_remedy(error_new(ERR_CONFLICT, "%s is already there", path),
                            "move it, or use another folder");
    if (fd < 0)
        return error_errno("create %s", path);
    Error *err = fd_write_all(fd, path, text, strlen(text));
    if (err)
        unlink(path);
    return err;
}

static char *starter_text(const char *name, const char *model) {
    AUTO(json_t) value = json_text(model);
    AUTO(char) quoted = json_compact(value);
    AUTO(char) name_line = name ? xformat("name: \"%s\"\n\n", name) : NULL;
    const char *place = strstr(starter_agentfile, marker);
    return xformat("%s%.*s%s%s", name_line ?: "", (int)(place - starter_agentfile), starter_agentfile, quoted,
                   place + strlen(marker));
}

static Error *check_starter(const char *path) {
    AUTO(char) absolute = NULL;
    AUTO(json_t) verdict = NULL;
    Error *err = agentfile_find(path, &absolute) ?: agentfile_validate(absolute, NULL, NULL, &verdict);
    const json_t *fault = json_array_get(jget(verdict, "errors"), 0);
    return fault ? error_new(ERR_INVALID, "%s", jstr(fault, "message")) : err;
}

static Error *write_starter(const char *path, const char *text, const char *replies_path) {
    Error *err = create(path, text);
    if (err)
        return err;
    err = check_starter(path);
    if (!err && replies_path)
        err = create(replies_path, starter_replies);
    if (err)
        unlink(path);
    return err;
}

static Error *run_init(const json_t *args) {
    const char *path =
        jstr_or(args, "file", access("agentfile.yml", F_OK) ? "agentfile.yaml" : "agentfile.yml");
    const char *name = jstr(args, "name");
    if (name && check_swarm_name(name))
        return error_new(ERR_INVALID, "--name %s", check_swarm_name(name));
    AUTO(char) dir = strchr(path, '/') ? path_parent(path) : xstrdup(".");
    AUTO(Env) env = NULL;
    Error *err = dir_create(dir, 0777) ?: env_load(dir, NULL, &env);
    if (err)
        return err;
    const char *automatic = provider_auto_model(env);
    const char *model = jstr_or(args, "model", text_after(automatic, "dmr/") ? scripted : automatic);
    AUTO(char) replies = text_is(model, scripted) ? path_join(dir, "replies.yaml") : NULL;
    AUTO(char) text = starter_text(name, model);
    err = write_starter(path, text, replies);
    if (err)
        return err;
    AUTO(json_t) result = json_pack("{so so}", "file", json_text(path), "model", json_text(model));
    if (jbool(args, "json"))
        output_json(result);
    else
        output(stdout, PLAIN, "Wrote %s, with the model %s%s.\nNext: swarmctl run %s\n", path, model,
               replies ? ", which needs no key" : "", path);
    return NULL;
}

static const Flag flags[] = {
    {"model", 0, "PROVIDER/MODEL", "The model (default: one whose key is set, else scripted replies)", false},
    {0},
};

static const Verb init_verb = {
    .name = "init",
    .help = "Write a starter agentfile",
    .group = GROUP_FILES,
    .flags = {flags},
    .run = run_init,
};
TABLE_ROW(verbs, init_verb);
