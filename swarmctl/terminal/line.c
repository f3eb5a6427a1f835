#include "swarmctl/terminal/line.h"

#include <histedit.h>
#include <langinfo.h>
#include <locale.h>
#include <poll.h>
#include <wchar.h>

#include "swarmctl/terminal/output.h"

#define PASTE_BEGINS "\033[200~"
#define PASTE_ENDS "\033[201~"

enum { HISTORY_LINES = 1000, MAX_INPUT_MIB = 256 };

/* There is one terminal, so there is one editor, made on first use. */
static struct {
    EditLine *editor;
    History *history;
    const char *prompt;
    Error *err; /* what interrupted this line */
} reading;

typedef struct {
    Op op;
    Watch watch;
} KeyWait;

bool line_has_terminal(void) {
    return isatty(STDIN_FILENO) && isatty(STDERR_FILENO);
}

static void key_came(uint32_t events, void *op) {
    op_finish(op, NULL, NULL);
}

static void key_wait_clear(void *self) {
    watch_clear(&((KeyWait *)self)->watch);
}

static Op *key_wait_start(Then then) {
    static const OpType type = {.size = sizeof(KeyWait), .clear = key_wait_clear};
    KeyWait *wait = op_new(&type, then);
    watch_set(&wait->watch, STDIN_FILENO, EPOLLIN, key_came, wait);
    return &wait->op;
}

static Error *await_input(void) {
    bool ready = poll(&(struct pollfd){.fd = STDIN_FILENO, .events = POLLIN}, 1, 0) == 1;
    return ready ? NULL : AWAIT(NULL, key_wait_start(AWAITED));
}

Error *line_read_all(Buf *text) {
    while (text->length <= MAX_INPUT_MIB * MIB) {
        Error *err = await_input();
        ssize_t got = err ? 0 : read(STDIN_FILENO, buf_reserve(text, 64 * KIB), 64 * KIB);
        if (got <= 0)
            return got ? error_errno("read stdin") : err;
        buf_resize(text, text->length + (size_t)got);
    }
    return error_new(ERR_TOO_LARGE, "stdin holds more than the limit of %d MiB", MAX_INPUT_MIB);
}

static bool read_byte(char *byte) {
    reading.err = reading.err ?: await_input();
    return !reading.err && read(STDIN_FILENO, byte, 1) == 1;
}

static int read_character(EditLine *editor, wchar_t *character) {
    mbstate_t state = {0};
    for (char byte; read_byte(&byte);) {
        size_t used = mbrtowc(character, &byte, 1, &state);
        if (used == (size_t)-1)
            *character = 0xFFFD;
        if (used != (size_t)-2)
            return 1;
    }
    return 0;
}

/* Pasted text is one message, however many lines it has. */
static unsigned char take_paste(EditLine *editor, int key) {
    AUTO_BUF pasted = {0};
    size_t mark = strlen(PASTE_ENDS);
    for (char byte, last = 0; read_byte(&byte); last = byte) {
        if (byte != '\n' || last != '\r')
            buf_add(&pasted, byte == '\r' ? "\n" : &byte, 1);
        if (pasted.length >= mark && text_is(pasted.data + pasted.length - mark, PASTE_ENDS)) {
            AUTO_BUF text = {0};
            text_add_printable(&text, pasted.data, pasted.length - mark);
            el_insertstr(editor, buf_text(&text));
            return CC_REFRESH;
        }
    }
    return CC_EOF;
}

static const char *prompt_of(EditLine *editor) {
    return reading.prompt;
}

static EditLine *editor_new(History *earlier) {
    /* With no locale set, libedit would drop all but ASCII. */
    if (text_is(nl_langinfo(CODESET), "ANSI_X3.4-1968"))
        setlocale(LC_CTYPE, "C.UTF-8");
    EditLine *editor = el_init("swarmctl", stdin, stderr, stderr);
    el_set(editor, EL_PROMPT, prompt_of);
    el_set(editor, EL_EDITOR, "emacs");
    el_set(editor, EL_SIGNAL, 1);
    el_set(editor, EL_HIST, history, earlier);
    el_set(editor, EL_GETCFN, read_character);
    el_set(editor, EL_ADDFN, "paste", "Insert pasted text", take_paste);
    el_set(editor, EL_BIND, PASTE_BEGINS, "paste", NULL);
    el_set(editor, EL_BIND, "\033[3~", "ed-delete-next-char", NULL);
    el_set(editor, EL_BIND, "^W", "ed-delete-prev-word", NULL);
    el_set(editor, EL_BIND, "^R", "em-inc-search-prev", NULL);
    return editor;
}

static void mark_pastes(bool on) {
    if (output_has_colour(stderr))
        fputs(on ? "\033[?2004h" : "\033[?2004l", stderr);
}

static void load_history(const char *file) {
    HistEvent event;
    history(reading.history, &event, H_CLEAR);
    history(reading.history, &event, H_SETSIZE, HISTORY_LINES);
    history(reading.history, &event, H_SETUNIQUE, 1);
    if (file)
        history(reading.history, &event, H_LOAD, file);
}

Error *line_read(const char *prompt, const char *history_file, char **line) {
    reading.history = reading.history ?: history_init();
    reading.editor = reading.editor ?: editor_new(reading.history);
    reading.prompt = prompt;
    load_history(history_file);
    mark_pastes(true);
    /* libedit would show the prompt first, and lose a Ctrl-D that came before it had set the terminal up. */
    el_set(reading.editor, EL_PREP_TERM, 1);
    const char *typed = el_gets(reading.editor, &(int){0});
    mark_pastes(false);
    bool whole = !reading.err && typed && text_ends_with(typed, "\n");
    *line = whole ? xstrndup(typed, strlen(typed) - 1) : NULL;
    if (!whole)
        fputc('\n', stderr);
    if (history_file && !text_is_blank(*line)) {
        HistEvent event;
        history(reading.history, &event, H_ENTER, *line);
        history(reading.history, &event, H_SAVE, history_file);
    }
    return MOVE(reading.err);
}
