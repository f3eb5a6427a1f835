/* For the texts and lists of texts that a struct owns. */
#pragma once

#include "lib/spec/rows.h"

/* Frees `*member`, and gives it a copy of `text`, which may be NULL. */
void text_set(char **member, const char *text);

void texts_clear(TextList *list);
#define AUTO_TEXTS __attribute__((cleanup(texts_clear))) TextList

/* Appends a copy, unless the list has it. */
void texts_add_once(TextList *list, const char *text);
/* The same for each of `more`. */
void texts_merge(TextList *list, const TextList *more);
/* An array of strings. The caller owns it. */
json_t *texts_to_json(const TextList *list);
/* With ", " between them. The caller frees the text. */
MUST_USE char *texts_join(const TextList *list);
