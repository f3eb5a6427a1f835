#include "agentd/toolhost/busy_note.h"

#include "lib/base/base.h"

static const char settings_note[] =
    "[The repository's settings are read-only to tools, because the user's own git runs programs that they "
    "name. They are unchanged, and so no remote or upstream was saved; a push that is shown above did "
    "happen. "
    "Name the remote or its URL each time (git push origin BRANCH), make branches with --no-track, and give "
    "other settings with git -c or git config --global.]\n";
static const char file_note[] = "[A file that git calls busy is protected from tools, as the agentfile and "
                                "env files are, and stays as it "
                                "was. The rest of the command took effect.]\n";

void busy_note_add(Buf *output) {
    bool of_settings = false, of_file = false;
    const char *text = buf_text(output);
    for (const char *end; (end = strstr(text, ": Device or resource busy")); text = end + 1) {
        const char *line = memrchr(text, '\n', (size_t)(end - text)) ?: text;
        AUTO(char) what = xstrndup(line, (size_t)(end - line));
        of_settings |= strstr(what, "could not write config file") != NULL;
        of_file |= strstr(what, "unable to unlink") != NULL;
    }
    if ((of_settings || of_file) && !text_ends_with(buf_text(output), "\n"))
        buf_puts(output, "\n");
    if (of_settings)
        buf_puts(output, settings_note);
    if (of_file)
        buf_puts(output, file_note);
}
