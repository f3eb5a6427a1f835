/* The helper is a shell function in git's own variables. So it needs no file, and follows the policy as the
 * other variables do. */
#include "lib/spec/git_credentials.h"

/* GitHub wants this user with an app's token. With other tokens, it and GitLab take any. */
#define HELPER_START                                                                                         \
    "!f() { test \"$1\" = get || return 0; user=x-access-token; port=443; "                                  \
    "while IFS== read -r key value; do case $key=$value in protocol=http) port=80;; "                        \
    "host=*) host=$(printf %s \"$value\" | tr A-Z a-z);; username=?*) user=$value;; esac; done; "            \
    "case $host in *]) host=$host:$port;; *:*) ;; *) host=$host:$port;; esac; case $host in "
#define HELPER_END                                                                                           \
    "*) return 0;; esac; printf 'username=%s\\npassword=%s\\n' \"$user\" \"$placeholder\"; }; f"

/* A rule's host has nothing that the shell would read, but a leading star and an IPv6 address's colons. */
static void add_case(Buf *helper, const char *host, const EgressRule *rule, const Credential *credential) {
    buf_printf(helper, strchr(host, ':') ? "'[%s]':" : "%s:", host);
    if (rule->port)
        buf_printf(helper, "%d", (int)rule->port);
    buf_printf(helper, "%s) placeholder=%s;; ", rule->port ? "" : "*", credential->placeholder);
}

static void add_cases(Buf *helper, const EgressRule *rule, const Credential *credential) {
    static const char *const loopback[] = {"localhost", "127.0.0.1", "::1"};
    if (words_have("localhost 127.0.0.1 ::1", rule->host))
        for (size_t i = 0; i < COUNT(loopback); i++)
            add_case(helper, loopback[i], rule, credential);
    else if (!strchr(rule->host, '/'))
        add_case(helper, rule->host, rule, credential);
}

static void add_variable(TextMap *variables, const char *name, const char *text) {
    *LIST_ADD(*variables) = (NamedText){xstrdup(name), xstrdup(text)};
}

void git_credentials_add_variables(EgressPolicy *policy) {
    AUTO_BUF cases = {0};
    EACH_OF(policy->credentials, credential)
        if (!credential->is_mirror)
            EACH_OF(credential->hosts, rule)
                add_cases(&cases, rule, credential);
    if (!cases.length)
        return;
    AUTO(char) helper = xformat("%s%s%s", HELPER_START, cases.data, HELPER_END);
    add_variable(&policy->variables, "GIT_CONFIG_COUNT", "1");
    add_variable(&policy->variables, "GIT_CONFIG_KEY_0", "credential.helper");
    add_variable(&policy->variables, "GIT_CONFIG_VALUE_0", helper);
}
