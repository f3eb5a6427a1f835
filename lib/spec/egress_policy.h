/* What an agent's tools may reach, and the credentials that they may use. Nothing here looks a name up.
 *
 * A connection is judged twice: its destination before any look-up, and then each address that it is about
 * to be made to. A denial wins over everything else, both times. */
#pragma once

#include "lib/net/destination.h"
#include "lib/spec/lists.h"

typedef struct {
    /* A Destination's host; "*.suffix", for every name below the suffix; or a range such as 10.0.0.0/8. */
    char *host;
    int64_t port;         /* 0 is any */
    bool reaches_private; /* the user trusted that; never set for "*.suffix" */
} EgressRule;
typedef LIST_OF(EgressRule) EgressRules;

/* A placeholder is this and 32 hex digits. It is no secret, tells nothing of the value, and lasts as long as
 * the credential's name does. No URL, header or shell needs any of it escaped. */
#define PLACEHOLDER_PREFIX "swarmctl_placeholder_"

/* A client may also send the placeholder as the user or password of `Basic` authentication. */
typedef struct {
    char *variable; /* for a mirror's password, the setting that it came from */
    char *value, *placeholder;
    EgressRules hosts; /* which are thereby allowed */
    bool is_mirror;    /* no grant was asked for it, so it is only for requests that read */
} Credential;
typedef LIST_OF(const Credential *) CredentialList;

typedef struct {
    int64_t port;
    char *listen; /* NULL if the daemon has nothing to do for it */
} PublishedPort;

typedef struct {
    bool is_direct; /* tools have the runtime's own network, and no proxy */
    bool allows_public, allows_packages;
    bool asks;      /* about an unlisted host, rather than refuse it */
    bool is_stated; /* the agentfile has `network`, so tools must not run without the fence */
    EgressRules allow, deny;
    EgressRules mirrors;       /* from the user's own settings; part of `packages` */
    char *mirror_authorities;  /* PEM: the private CAs that those settings name */
    EgressRules toolset_hosts; /* of the URLs that the file gives to toolsets */
    LIST_OF(Credential) credentials;
    LIST_OF(PublishedPort) ports;
    TextMap variables; /* for tools' programs: placeholders, and the settings of mirrors */
    /* Settings that no variable can hold, from a name to the content. The name is a variable that is to hold
     * the file's path, or "~/PATH" in the tools' own home. */
    TextMap files;
    TextList host_addresses; /* the public addresses of the user's machine, which count as private */
    TextMap known_hosts; /* names from the user's hosts file, each to an address that replaces a look-up */
} EgressPolicy;
extern const RowTable egress_policy_table, egress_rule_table, credential_table;

typedef enum {
    EGRESS_DENIED,
    EGRESS_UNLISTED,
    EGRESS_ASK,    /* unlisted; once a person agrees, it is EGRESS_PUBLIC */
    EGRESS_PUBLIC, /* allowed, at public addresses only */
    EGRESS_ANY,    /* allowed, wherever it leads */
} EgressVerdict;

/* A private address or `localhost` that no rule opens is EGRESS_UNLISTED, even where the policy asks: only a
 * grant opens those. With `is_direct` all is EGRESS_PUBLIC, which is for the daemon's own web tools. */
EgressVerdict egress_policy_judge(const EgressPolicy *policy, const Destination *destination);
/* The same for a URL that the file gives to the toolset which is connecting, and so needs no listing. */
EgressVerdict egress_policy_judge_given(const EgressPolicy *policy, const Destination *destination);
/* Whether a destination with this verdict may be connected to at `address`. */
bool egress_policy_admits(const EgressPolicy *policy, EgressVerdict verdict, const char *address, int port);
/* Whether `deny` covers an address, which then not even `allow_private_ips` opens. */
bool egress_policy_denies_address(const EgressPolicy *policy, const char *address, int port);

/* Those that go to this destination. They are borrowed, and the caller frees `items`. */
CredentialList egress_policy_credentials(const EgressPolicy *policy, const Destination *destination);
/* The address that the user's hosts file gives a name, or NULL. Borrowed. */
const char *egress_policy_known_address(const EgressPolicy *policy, const char *host);
/* The entry of `network.allow` that would allow a destination: its host, with the port unless that is 80 or
 * 443. Loopback and a name with no dot always have their port. */
DestinationText egress_allow_entry(const Destination *destination);

/* An entry of `allow` or `deny`, other than a preset. The caller frees `out->host`. */
MUST_USE Error *egress_rule_parse(const char *text, EgressRule *out);
/* What egress_rule_parse() reads back. The caller frees it. */
MUST_USE char *egress_rule_text(const EgressRule *rule);
/* Whether it names one host, rather than a suffix or a range. */
bool egress_rule_is_exact(const EgressRule *rule);
/* `localhost`, 127.0.0.1 and ::1 are one host. A range covers addresses, and no names. */
bool egress_rule_covers(const EgressRule *rule, const Destination *destination);
/* A rule that covers it, one with `reaches_private` before any other; or NULL. */
const EgressRule *egress_rules_find(const EgressRules *rules, const Destination *destination);
/* Whether one of `rules` covers all that `rule` does. */
bool egress_rules_include(const EgressRules *rules, const EgressRule *rule);
