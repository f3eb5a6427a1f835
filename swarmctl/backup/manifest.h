/* backup.json, the first entry of a backup. It holds no spec, and none of the pool's secrets. */
#pragma once

#include "lib/base/base.h"

enum { BACKUP_FORMAT = 2 };

typedef struct {
    int64_t format;
    char *version, *created_at, *swarm, *runtime;
    json_t *changes, *agents; /* as the pool's file has them; `changes` may be NULL */
    char *entry;              /* NULL in format 1, until backup_find_entry() */
    char *files;              /* where `changes` and `agents` expect the swarm's files */
    json_t *options;          /* as in options.h, for a project in `folder`; both may be NULL */
    char *folder;
} Manifest;

/* ERR_CONFLICT if it has a later format. */
MUST_USE Error *manifest_parse(const char *text, size_t length, Manifest *zeroed);
/* The caller frees the text. */
MUST_USE char *manifest_text(const Manifest *manifest);
void manifest_clear(Manifest *manifest);
#define AUTO_MANIFEST __attribute__((cleanup(manifest_clear))) Manifest
