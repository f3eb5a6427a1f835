#include "agentd/toolhost/user.h"

#include <grp.h>
#include <linux/capability.h>
#include <sys/syscall.h>

#include "lib/cover/link.h"

Error *user_parse(const char *text, User *user) {
    char *colon, *end = NULL;
    unsigned long uid = strtoul(text, &colon, 10), gid = *colon == ':' ? strtoul(colon + 1, &end, 10) : 0;
    if (colon == text || !end || end == colon + 1 || *end || uid >= UINT32_MAX || gid >= UINT32_MAX)
        return error_new(ERR_INVALID, "\"%s\" is not UID:GID", text);
    *user = (User){(uid_t)uid, (gid_t)gid};
    return NULL;
}

static bool drop_capabilities(void) {
    struct __user_cap_header_struct header = {.version = _LINUX_CAPABILITY_VERSION_3};
    struct __user_cap_data_struct none[_LINUX_CAPABILITY_U32S_3] = {0};
    return syscall(SYS_capset, &header, none) == 0;
}

Error *user_become_supervisor_of(User user) {
    uid_t real = user.uid == TOOL_HOST_UID ? TOOL_HOST_UID - 1 : TOOL_HOST_UID;
    if (setgroups(0, NULL) < 0 || setresgid(user.gid, user.gid, user.gid) < 0 ||
        setresuid(real, user.uid, real) < 0 || !drop_capabilities())
        return error_errno("become user %u:%u", user.uid, user.gid);
    return NULL;
}

bool user_become_supervised(void) {
    uid_t uid = geteuid();
    return syscall(SYS_setresuid, uid, uid, uid) == 0 && drop_capabilities();
}
