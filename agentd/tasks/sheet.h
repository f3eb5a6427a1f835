/* A Task run in progress, as one JSON document that is saved whole. The agent that does the work keeps one
 * (work.h), and the front door another (dispatch.h). Others see only what is on disk. */
#pragma once

#include "lib/base/base.h"
#include "lib/base/map.h"

typedef struct {
    OpType op_type;       /* its `clear` calls sheet_clear() */
    const char *save_sql; /* takes the document */
    const char *load_sql; /* takes an id, and gives `sheet_json` */
    Map live;             /* by id */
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

/* Saves the state as it is now, for as long as the disk takes. `then` (or NULL) gets the sheet, unless that
 * has stopped. */
void sheet_save(Sheet *sheet, Callback *then);
/* Gives the saved state once its version is above `after`, or at once if it is no longer live; NULL if there
 * is no such sheet. */
Op *sheet_read_start(SheetKind *kind, const char *id, int64_t after, Then then);
/* Stops them without saving, so that the next daemon takes them up. One that was never saved is left to
 * whoever made it. */
void sheets_halt(SheetKind *kind);
