#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* 32 lower-case hex digits. */
typedef struct {
    char text[33];
} Id;

/* Starts with the time, to 4 microseconds, so that ids sort by age; the last 9 bytes are random. */
Id id_new(void);
/* When id_new() made it, in Unix milliseconds. */
int64_t id_time_ms(const char *text);
/* A BLAKE2b digest. */
Id id_hash(const void *data, size_t length);
Id id_hash_text(const char *text);
bool id_is_valid(const char *text);

/* A bearer token of 256 random bits. The caller frees it. */
char *token_new(void);
