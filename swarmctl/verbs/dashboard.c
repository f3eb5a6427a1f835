#include "lib/base/file.h"
#include "lib/net/url.h"
#include "swarmctl/client/client.h"
#include "swarmctl/home/home.h"
#include "swarmctl/terminal/browser.h"
#include "swarmctl/terminal/output.h"

/* Other users of the machine can read a command line, so the link goes by way of a private page. */
static Error *open_in_browser(const char *link) {
    AUTO(char) home = agentfile_home();
    AUTO(char) path = path_join(home, "sign-in.html");
    AUTO(char) page = xformat("<!doctype html><meta http-equiv=\"refresh\" content=\"0;url=%s\">\n", link);
    return file_write(path, page, strlen(page), 0600) ?: browser_open(path);
}

static Error *run(const json_t *args) {
    AUTO_CLIENT client = {0};
    AUTO(json_t) nothing = json_object();
    AUTO(json_t) reply = NULL;
    Error *err = client_open(&client, args) ?: client_call(&client, NULL, nothing, &reply, "/sign-in-links");
    if (err)
        return err;
    AUTO(char) code = url_escape(jstr_or(reply, "code", ""));
    AUTO(char) link = xformat("%s/#/sign-in/%s", client.pool->url, code);
    if (jbool(args, "json")) {
        AUTO(json_t) report = json_pack("{s:s, s:O?}", "url", link, "expires_at", jget(reply, "expires_at"));
        output_json(report);
        return NULL;
    }
    output(stdout, PLAIN, "%s\n", link);
    output_progress("This link signs in one browser as you, within five minutes.");
    AUTO(Error) unopened = browser_is_present() && !jbool(args, "no-open") ? open_in_browser(link) : NULL;
    if (unopened)
        output_progress("Open it yourself: %s", unopened->message);
    return NULL;
}

static const Flag flags[] = {{"no-open", 0, NULL, "Only print the link", false}, {0}};

static const Verb dashboard_verb = {
    .name = "dashboard",
    .help = "Print a one-time link that signs in to the dashboard, and open it",
    .details =
        "It is opened with $BROWSER if that is set, else, from a terminal on a desktop, with xdg-open.",
    .group = GROUP_RUNS,
    .flags = {flags},
    .run = run,
};
TABLE_ROW(verbs, dashboard_verb);
