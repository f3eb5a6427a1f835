#include "agentd/tools/workdir.h"

#include "agentd/run/run.h"
#include "lib/base/file.h"

const char *workdir_of(const ToolCall *call) {
    return call->run ? jstr(call->run->state.accepted, "workdir") : NULL;
}

char *workdir_resolve(const ToolCall *call, const char *cwd) {
    const char *folder = workdir_of(call);
    return folder && cwd ? path_join(folder, cwd) : xstrdup(cwd ?: folder);
}
