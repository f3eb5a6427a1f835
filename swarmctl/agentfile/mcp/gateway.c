/* With `mcp_gateway`, an mcp:// tool is that server's share of the gateway's tools, which are SERVER__TOOL.
 */
#include "lib/net/url.h"
#include "swarmctl/agentfile/grants/grants.h"

#define TOKEN_VARIABLE "MCP_GATEWAY_TOKEN"

/* Reports a token that is not to go to `base`, whose author is given. */
static void check_token(Loader *loader, const char *token, const char *base, Author author) {
    const json_t *gateway = jget(loader->file, "mcp_gateway");
    bool is_named = jstr_is(gateway, "token", token),
         is_written = is_named && !jget(loader->credentials, token);
    if (is_written || author == BY_USER || env_project_gives(loader->env, token))
        return;
    if (author == BY_PROJECT_ENV)
        problem_hint(report_key(loader, PROBLEM_ERROR, gateway,
                                "the gateway's url comes from the .env, and its token does not"),
                     "keep both in the same place");
    else if (!is_named && !env_key_may_go_unnamed(loader->env, token, base))
        problem_hint(report_key(loader, loader->deploying ? PROBLEM_ERROR : PROBLEM_WARNING, gateway,
                                TOKEN_VARIABLE " is not sent to a url that only the agentfile gives"),
                     "if it should be, write token: ${" TOKEN_VARIABLE
                     "} or set MCP_GATEWAY_URL; else unset it");
}

/* The variables that override the file's `mcp_gateway` go to the gateway, as do those written in it. */
static void add_grants(Loader *loader, const json_t *gateway, const char *chosen_url) {
    static const char *const overrides[] = {TOKEN_VARIABLE, "MCP_GATEWAY_ORG_ID"};
    AUTO(json_t) url = chosen_url ? json_text(chosen_url) : json_share(jget(gateway, "url"));
    AUTO(json_t) toolset = json_copy((json_t *)gateway);
    json_object_set(toolset, "url", url);
    grants_add_toolset_variables(loader, toolset);
    for (size_t i = 0; i < COUNT(overrides); i++)
        if (env_get(loader->env, overrides[i]))
            grants_add_toolset_variable(loader, toolset, overrides[i]);
}

json_t *gateway_toolset(Loader *loader, const char *server) {
    const json_t *gateway = jget(loader->file, "mcp_gateway");
    const Env *env = loader->env;
    const char *token = env_get(env, TOKEN_VARIABLE) ?: jstr(gateway, "token");
    const char *chosen = env_get(env, "MCP_GATEWAY_URL"), *base = chosen ?: jstr_or(gateway, "url", "");
    add_grants(loader, gateway, chosen);
    bool has_token = !text_is_blank(token);
    if (has_token)
        check_token(loader, token, base,
                    !chosen                          ? origin_of(loader, jget(gateway, "url")).author
                    : env_project_gives(env, chosen) ? BY_PROJECT_ENV
                                                     : BY_USER);
    AUTO(char) org = url_escape(env_get(env, "MCP_GATEWAY_ORG_ID") ?: jstr_or(gateway, "org_id", "default"));
    AUTO(char) path = xformat("v1/mcp/%s", org);
    AUTO(char) url = url_join(base, path);
    json_t *headers = has_token ? json_pack("{so}", "Authorization", json_textf("Bearer %s", token)) : NULL;
    return json_pack("{ss s[s] ss+ ss+ s{so so*}}", "type", "mcp", "servers", server, "prefix", server, "__",
                     "remote_prefix", server, "__", "remote", "url", json_text(url), "headers", headers);
}
