/* The Docker Engine API, over its unix socket. */
#pragma once

#include "lib/base/sequence.h"
#include "lib/net/http_client.h"

typedef struct {
    /* Its method, headers, body and `on_data`, as for http_start(). `json` and `headers` are shared. */
    HttpRequest http;
    bool absent_ok; /* 404 gives null */
    bool slow;      /* may take any time, and a cancel stops it */
} EngineCall;

/* Gives the reply's JSON, or null. The first call finds the engine and agrees on a version with it. A call
 * that changes something and is not `slow` is seen through even if cancelled, so that whoever cleans up
 * afterwards finds what it made. */
PRINTF(3) Op *engine_start(const EngineCall *call, Then then, const char *path, ...);

#define ENGINE_GET (&(EngineCall){0})
#define ENGINE_FIND (&(EngineCall){.absent_ok = true})
#define ENGINE_POST(body) (&(EngineCall){.http = {.method = "POST", .json = (body)}})
#define ENGINE_DELETE (&(EngineCall){.http.method = "DELETE", .absent_ok = true})

/* Its path, once a call has been made. */
const char *engine_socket(void);

typedef struct {
    char version[64];
    int64_t cpus;
    bool is_desktop, is_rootless, is_remapped;
    bool is_local;      /* it sees this machine's files */
    bool copies_images; /* containers share a volume's files in memory, but not an image's */
    char tool_user[24]; /* the "UID:GID" in a container that is this user on the host */
} EngineFacts;

Op *engine_facts_start(EngineFacts *facts, Then then);
/* The same from the engine's /info. */
EngineFacts engine_facts_of(const json_t *info);
