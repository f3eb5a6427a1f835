/* Chooses the runs whose outputs a Task run starts from, so that they all belong to one line of work. */
#pragma once

#include "agentd/front/front_door.h"
#include "agentd/tasks/task_state.h"

/* What an uploaded ZIP held. */
typedef struct {
    TextMap files;    /* from path to digest, which is empty unless some Task has such an output */
    int64_t unlisted; /* how many more files there are */
    char *origin;     /* the Task run whose outputs it says that it holds, or NULL; it has no row */
} Upload;
/* Reads the result of folder_list_start(). */
extern const RowTable upload_rows;

typedef struct {
    char *id, *task, *agent;
    TextList paths;  /* of its outputs */
    json_t *lineage; /* as in DispatchState */
} CompletedRun;
typedef LIST_OF(CompletedRun) Sources;
void sources_clear(Sources *sources);

/* Sets the `inputs`, `materials_from` and `lineage` of `run`, and adds to `copies` the runs whose outputs are
 * to be copied into its folder. `from` has the ids that the user named, and `upload` may be NULL. All are
 * borrowed until the Op is done. */
Op *sources_choose_start(FrontDoor *front, DispatchState *run, const TextList *from, const Upload *upload,
                         Sources *copies, Then then);
