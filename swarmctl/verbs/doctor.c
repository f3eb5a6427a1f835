#include "lib/net/url.h"
#include "lib/spec/spec.h"
#include "swarmctl/agentfile/agentfile.h"
#include "swarmctl/swarm/names.h"
#include "swarmctl/swarm/plan.h"
#include "swarmctl/swarm/pool.h"
#include "swarmctl/swarm/swarm.h"
#include "swarmctl/swarm/trust.h"
#include "swarmctl/terminal/output.h"

enum { ANSWER_MS = 10000 };

/* Takes `err`, and hands it back only if it is Ctrl-C. */
static Error *add_check(json_t *checks, const char *check, Error *err, const char *detail) {
    if (error_is(err, ERR_INTERRUPTED))
        return err;
    if (err && !*err->message)
        err = error_wrap(err, "see the messages above");
    json_array_append_new(checks, runtime_check(check, err, detail));
    error_free(err);
    return NULL;
}

/* The addresses of a file that is not trusted may hold the user's variables, so none is tried. */
static Error *check_trust(const json_t *args, const char *file, const json_t *model) {
    AUTO(json_t) missing = trust_missing(file, jget(model, "grants"));
    if (!json_array_size(missing) || trust_is_given(args))
        return NULL;
    AUTO(json_t) messages = json_array();
    EACH_ITEM(missing, grant)
        json_array_append(messages, jget(grant, "message"));
    AUTO(char) list = text_list(messages);
    return error_remedy(error_new(ERR_INVALID, "%s needs your trust, as it %s", basename(file), list),
                        "swarmctl trust");
}

/* Loading it needs every key. `*plan` stays NULL if there is no file, or it cannot be run. */
static Error *check_file(const json_t *args, const json_t *pool, json_t *options, json_t *checks,
                         json_t **model, json_t **plan) {
    AUTO(char) file = NULL;
    AUTO(json_t) project = NULL;
    AUTO(Error) missing = agentfile_find(jstr(args, "file"), &file);
    if (error_is(missing, ERR_NOT_FOUND) && !jget(args, "file"))
        return add_check(checks, "agentfile", NULL, "none here, so no keys or model servers are checked");
    json_object_set(options, "changes", jbool(args, "reset") ? NULL : jget(pool, "changes"));
    Error *err = MOVE(missing) ?: project_new(file, &project) ?: agentfile_load(file, options, model) ?: check_trust(args, file, *model);
    if (err)
        json_decref(MOVE(*model));
    AUTO(char) name = err ? NULL : xstrdup(jstr(pool, "swarm") ?: jstr(args, "name")) ?: swarm_name_of(*model, project);
    err = err ?: plan_new(project, name, *model, options, true, plan);
    AUTO(char) detail = xformat("%s is valid, and every key that it needs is set", file ?: "");
    return add_check(checks, "agentfile and keys", err, detail);
}

static Error *check_runtime(const Runtime *runtime, const json_t *plan, json_t *checks) {
    AUTO(json_t) found = NULL;
    Error *err = AWAIT(&found, runtime->check_start(plan, AWAITED));
    json_array_extend(checks, found);
    return err ? add_check(checks, runtime->name, err, NULL) : NULL;
}

static Error *check_port(int asked, const json_t *pool, json_t *checks) {
    int own = jbool(pool, "running") ? url_port(jstr(pool, "url")) : 0;
    int usual = url_port(jstr(pool, "url")) ?: AGENT_PORT;
    int wanted = asked < 0 ? usual : asked, port = wanted;
    AUTO_FD fd = -1;
    if (own && (asked <= 0 || asked == own)) {
        AUTO(char) detail = xformat("%s has port %d", jstr(pool, "swarm"), own);
        return add_check(checks, "port", NULL, detail);
    }
    Error *err = runtime_listen(NULL, &port, asked < 0, &fd);
    AUTO(char) detail = wanted && port != wanted ? xformat("%d is taken, so up will use %d", wanted, port)
                                                 : xformat("%d is free", port);
    return add_check(checks, "port", err, detail);
}

static void find_servers(const json_t *value, const json_t *network, json_t *servers) {
    if (jstr(value, "protocol") && text_after(jstr_or(value, "base_url", ""), "http"))
        json_object_set(servers, jstr(value, "base_url"), network ? (json_t *)network : json_null());
    EACH_ITEM(value, item)
        find_servers(item, network, servers);
    EACH_MEMBER(value, key, member)
        find_servers(member, network, servers);
}

/* Any reply will do: it shows that the server is there, and costs nothing. No key is sent. */
static Error *check_server(const char *url, const json_t *network, json_t *checks) {
    AUTO(char) host = url_part(url, CURLUPART_HOST);
    AUTO(char) port = url_part(url, CURLUPART_PORT);
    AUTO(char) check = xformat("model server %s:%s", host ?: "?", port ?: "?");
    http_set_network(json_is_object(network) ? network : NULL);
    Error *err = AWAIT(NULL, http_start(&(HttpRequest){.url = url, .timeout_ms = ANSWER_MS}, AWAITED));
    http_set_network(NULL);
    if (err && !err->remedy && !error_is(err, ERR_INTERRUPTED))
        err = error_remedy(err, url_loopback_port(url)
                                    ? "start the server, or correct its base_url"
                                    : "check the network, HTTPS_PROXY and the model's base_url");
    return add_check(checks, check, err, "answers");
}

static Error *check_servers(const json_t *model, json_t *checks) {
    AUTO(json_t) servers = json_object();
    EACH_MEMBER(jget(model, "agents"), name, agent)
        find_servers(jget(agent, "settings"), jget(agent, "network"), servers);
    Error *err = NULL;
    EACH_MEMBER(servers, url, network)
        err = err ?: check_server(url, network, checks);
    return err;
}

static Error *report(const json_t *args, json_t *checks) {
    size_t failed = 0;
    EACH_ITEM(checks, check) {
        bool ok = jbool(check, "ok");
        failed += !ok;
        if (jbool(args, "json"))
            continue;
        output(stdout, ok ? GREEN : RED, "%-6s", ok ? "ok" : "FAIL");
        output(stdout, PLAIN, "%s: %s\n", jstr(check, "check"), jstr_or(check, "detail", ""));
        if (jstr(check, "remedy"))
            output(stdout, PLAIN, "      try: %s\n", jstr(check, "remedy"));
    }
    AUTO(json_t) document = json_pack("{s:b, s:O}", "ok", !failed, "checks", checks);
    if (jbool(args, "json"))
        output_json(document);
    fflush(stdout);
    return failed ? error_new(ERR_FAILED, "%zu of %zu checks failed", failed, json_array_size(checks)) : NULL;
}

static Error *run(const json_t *args) {
    AUTO(json_t) known = pool_list();
    AUTO(json_t) checks = json_array();
    AUTO(json_t) pool = NULL;
    AUTO(json_t) model = NULL;
    AUTO(json_t) plan = NULL;
    error_free(swarms_select(known, args, false, &pool));
    const char *usual = jbool(pool, "running") ? jstr(pool, "runtime") : SWARM_DEFAULT_RUNTIME;
    const Runtime *runtime = NULL;
    AUTO(char) here = getcwd(NULL, 0);
    AUTO(json_t) options = NULL;
    return options_read(args, here ?: ".", pool, &options) ?: runtime_find(jstr_or(args, "runtime", usual), &runtime)
               ?: check_file(args, pool, options, checks, &model, &plan) ?: check_runtime(runtime, plan, checks)
               ?: check_port((int)jint_or(options, "port", -1), pool, checks) ?: check_servers(jget(args, "replay") ? NULL : model, checks) ?: report(args, checks);
}

static const Verb doctor_verb = {
    .name = "doctor",
    .help = "Check the engine, keys, images, port and model servers",
    .details = "It takes the options of up, and checks what up would need with them. It starts nothing.",
    .group = GROUP_ADMIN,
    .flags = {swarm_up_flags},
    .run = run,
};
TABLE_ROW(verbs, doctor_verb);
