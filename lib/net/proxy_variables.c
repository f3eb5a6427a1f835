#include "lib/net/proxy_variables.h"

#include "lib/net/url.h"

json_t *proxy_variables(bool shares_loopback) {
    static const char *const names[] = {"http_proxy", "https_proxy", "no_proxy",
                                        "HTTP_PROXY", "HTTPS_PROXY", "NO_PROXY"};
    json_t *variables = json_object();
    for (size_t i = 0; i < COUNT(names); i++) {
        const char *value = getenv(names[i]);
        if (!value)
            continue;
        const char *scheme_end = strstr(value, "://"); /* it may have none, or one that no URL parser knows */
        AUTO(char) url = xformat("http://%s", scheme_end ? scheme_end + strlen("://") : value);
        if (shares_loopback || !strcasecmp(names[i], "no_proxy") || !url_loopback_port(url))
            jset(variables, names[i], json_text(value));
    }
    return variables;
}
