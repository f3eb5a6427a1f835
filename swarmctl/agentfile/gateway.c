/* With `mcp_gateway`, an mcp:// tool is that server's share of the gateway's tools, which are SERVER__TOOL.
 */
#include "lib/net/url.h"
#include "swarmctl/agentfile/loader.h"

json_t *gateway_toolset(Loader *loader, const char *server) {
    const json_t *gateway = jget(loader->file, "mcp_gateway");
    const Env *env = loader->env;
    const char *token = env_get(env, "MCP_GATEWAY_TOKEN") ?: jstr(gateway, "token");
    const char *base = env_get(env, "MCP_GATEWAY_URL") ?: jstr_or(gateway, "url", "");
    bool has_token = !text_is_blank(token);
    bool token_is_from_outside =
        has_token && (token != jstr(gateway, "token") || jget(loader->credentials, token));
    if (token_is_from_outside && env_project_gives(env, base) && !env_project_gives(env, token))
        problem_hint(report_key(loader, PROBLEM_ERROR, gateway,
                                "the gateway's url comes from the .env, and its token does not"),
                     "keep both in the same place");
    AUTO(char) org = url_escape(env_get(env, "MCP_GATEWAY_ORG_ID") ?: jstr_or(gateway, "org_id", "default"));
    AUTO(char) path = xformat("v1/mcp/%s", org);
    AUTO(char) url = url_join(base, path);
    json_t *headers = has_token ? json_pack("{so}", "Authorization", json_textf("Bearer %s", token)) : NULL;
    return json_pack("{ss s[s] ss+ ss+ s{so so*}}", "type", "mcp", "servers", server, "prefix", server, "__",
                     "remote_prefix", server, "__", "remote", "url", json_text(url), "headers", headers);
}
