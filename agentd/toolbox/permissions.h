/* Judges one call by an agent's `allow`, `ask` and `deny` rules. docs/permissions.md gives their meaning. */
#pragma once

#include "lib/base/base.h"

/* What rules may call a tool. The first three are arrays of text. */
typedef struct {
    json_t *names;
    json_t *loose_names; /* good for deny and ask only, and not where a rule spells out a name in `taken` */
    json_t *toolsets;    /* matched whole, never by a glob */
    const json_t *taken; /* its keys are the names of all the agent's tools */
    const json_t *properties; /* its keys are the tool's arguments */
} Subject;

typedef enum { VERDICT_NONE, VERDICT_ALLOW, VERDICT_ASK, VERDICT_DENY } VerdictKind;

typedef struct {
    VerdictKind kind;
    const char *rule; /* for deny and ask; borrowed */
    bool uncertain;   /* the command is not plain enough to show that the rule misses it */
} Verdict;

/* Relative paths start from `workspace`, or from `folder` where the call works in one. Either may be NULL. */
Verdict permissions_judge(const json_t *permissions, const Subject *subject, const json_t *arguments,
                          const char *workspace, const char *folder);
