/* A source file as a language server counts it: lines from 0, and UTF-16 units within a line. Tools count
 * lines and characters from 1. */
#pragma once

#include "agentd/tools/files/text_file.h"
#include "lib/base/id.h"

typedef struct {
    size_t line, at;           /* `at` is the byte in `content` */
    int64_t units, characters; /* before it in its line */
} SourcePosition;

/* Starts zeroed. */
typedef struct {
    char *path; /* the real one */
    TextFile file;
    Buf content;    /* the file's text, ended by a NUL */
    size_t *starts; /* of each line in `content` */
    size_t lines;
    SourcePosition last;
} Source;

/* Inside the tool host only. Refuses a file outside the workspace, and one that cannot be decoded. */
MUST_USE Error *source_load(Source *source, const char *path);
void source_clear(Source *source);
#define AUTO_SOURCE __attribute__((cleanup(source_clear))) Source

Id source_hash(const Source *source);
/* A {line, character} past the end of a line or of the file stands for that end. */
SourcePosition source_seek(Source *source, const json_t *position);

/* The caller owns these. A URI that names no file is returned as it is. */
json_t *path_to_uri(const char *path);
MUST_USE char *uri_to_path(const char *uri);
