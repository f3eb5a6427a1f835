/* A Task run in progress, as one JSON document. Its `task` never changes and is saved once; the rest is saved
 * whole. The agent that does the work keeps one (work.h), and the front door another (dispatch.h). Others see
 * only what is on disk. */
#pragma once

#include "lib/base/base.h"
#include "lib/base/map.h"

/* For a query of either table: the whole document. */
#define SHEET_COLUMN "json_set(sheet, '$.task', json(definition)) AS sheet_json"

typedef struct {
    OpType op_type;         /* its `clear` calls sheet_clear() */
    const char *insert_sql; /* takes the document without its `task`, and that */
    const char *update_sql; /* takes only the first */
    const char *load_sql;   /* takes an id, and gives SHEET_COLUMN */
    Map live;               /* by id */
} SheetKind;

typedef struct {
    Op op; /* the parent of its work; it ends when nothing more will change */
    SheetKind *kind;
    json_t *state; /* {id, version, …} */
    json_t *saved; /* NULL before the first save */
    LIST_HEAD(, SheetWait) waits;
} Sheet;

/* A zeroed struct that starts with a Sheet. Takes `state`; one with a `version` comes from the journal. */
void *sheet_new(SheetKind *kind, json_t *state);
void sheet_clear(void *sheet);
const char *sheet_id(const Sheet *sheet);
/* A shallow copy. The caller owns it. */
json_t *sheet_without_task(const json_t *state);

/* Saves the state as it is now, for as long as the disk takes. `then` (or NULL) gets the sheet, unless that
 * has stopped. */
void sheet_save(Sheet *sheet, Callback *then);
/* A `then` for the last save. */
void sheet_retire(void *sheet);
/* Gives the saved state once its version is above `after`, or at once if it is no longer live; NULL if there
 * is no such sheet. */
Op *sheet_read_start(SheetKind *kind, const char *id, int64_t after, Then then);
/* Stops them without saving, so that the next daemon takes them up. One that was never saved is left to
 * whoever made it. */
void sheets_halt(SheetKind *kind);
