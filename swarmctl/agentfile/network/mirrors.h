/* The package mirrors in the user's own settings, as a part of a policy: their hosts, and the settings that
 * lead tools to them.
 *
 * Invariants:
 * - A mirror needs no grant, so nothing in the project can name one: neither its env files nor its settings.
 * - A password or token reaches `variables` and `files` only as a placeholder. Settings that are not known
 *   here are never passed on, as they may hold one. */
#pragma once

#include "swarmctl/agentfile/network/network.h"
#include "swarmctl/agentfile/network/settings_file.h"

/* Fills a zeroed policy. What cannot be used is a warning. */
void mirrors_find(const Loader *loader, EgressPolicy *found);
/* Adds them to an agent's policy, whose own variables stay. */
void mirrors_merge(const EgressPolicy *found, EgressPolicy *policy);

/* The rest is for the file of each package manager. */

typedef struct {
    const Loader *loader;
    EgressPolicy *found;
    char *project, *config_home;
    Buf netrc, usual_authorities;
} Mirrors;

void mirrors_add_python(Mirrors *mirrors);
void mirrors_add_npm(Mirrors *mirrors);
void mirrors_add_cargo(Mirrors *mirrors);

/* One of the user's own variables, or NULL. Borrowed. */
const char *mirrors_variable(const Mirrors *mirrors, const char *name);
/* Appends the settings in `path`, which may be NULL, start with "~", or be relative to `folder`. */
void mirrors_read_settings(const Mirrors *mirrors, const char *folder, const char *path,
                           SettingList *settings);
/* Allows a URL's host, and gives the URL as tools get it; NULL if it is of no use to them. It may have a
 * prefix, as in "sparse+https://". `user` and `password` are for a URL that has none, or NULL. The caller
 * frees it. */
MUST_USE char *mirrors_add_url(Mirrors *mirrors, const char *url, const char *user, const char *password);
/* The placeholder of a secret for that URL's host, or NULL if tools are not to use it. Borrowed. */
const char *mirrors_add_secret(Mirrors *mirrors, const char *url, const char *secret);
/* Gives tools a variable with those of the space-separated `urls` (or NULL) that are of use. */
void mirrors_set_urls(Mirrors *mirrors, const char *variable, const char *urls);
/* Gives tools a variable as it is, unless `value` is NULL. */
void mirrors_set(Mirrors *mirrors, const char *variable, const char *value);
/* The private CAs in a PEM text, or in a file. Both accept NULL. */
void mirrors_add_authorities(Mirrors *mirrors, const char *pem);
void mirrors_add_authority_file(Mirrors *mirrors, const char *path);
