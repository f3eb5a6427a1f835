#include "swarmctl/terminal/line.h"

#include <histedit.h>
#include <langinfo.h>
#include <locale.h>
#include <termios.h>
#include <wchar.h>

#include "swarmctl/terminal/stdin.h"

#define PASTE_BEGINS "\033[200~"
#define PASTE_ENDS "\033[201~"

/* Nobody types within PASTE_GAP_MS of pressing Enter. */
enum { HISTORY_LINES = 1000, PASTE_GAP_MS = 15 };

/* There is one terminal, so there is one editor, made on first use. */
static struct {
    EditLine *editor;
    History *history;
    const char *prompt;
    Buf keys; /* read from the terminal; the editor has had the first `taken` */
    size_t taken;
    bool is_in_paste;
    Error *err; /* what interrupted this line */
} reading;

bool line_has_terminal(void) {
    return isatty(STDIN_FILENO) && isatty(STDERR_FILENO);
}

void line_discard_typed(void) {
    tcflush(STDIN_FILENO, TCIFLUSH);
    reading.taken = reading.keys.length;
}

static bool is_line_end(char byte) {
    return byte == '\r' || byte == '\n';
}

static bool is_plain_text(const char *bytes, size_t length) {
    for (size_t i = 0; i < length; i++)
        if ((unsigned char)bytes[i] < ' ' && bytes[i] != '\t' && !is_line_end(bytes[i]))
            return false;
    return true;
}

/* A paste comes without marks from a terminal that has none, and from any while no prompt is shown. So lines
 * that arrive in one burst are marked here. A final line end stays outside the marks, and sends them. */
static void mark_burst(Buf *keys) {
    if (!strpbrk(keys->data, "\r\n") || !is_plain_text(keys->data, keys->length))
        return;
    for (bool ended = false; !ended && !reading.err && stdin_is_ready(PASTE_GAP_MS);)
        reading.err = stdin_read_some(keys, &ended);
    size_t length = keys->length;
    while (length && is_line_end(keys->data[length - 1]))
        length--;
    if (strcspn(keys->data, "\r\n") >= length || !is_plain_text(keys->data, length))
        return;
    AUTO(char) burst = buf_take(keys);
    buf_printf(keys, PASTE_BEGINS "%.*s" PASTE_ENDS "%.1s", (int)length, burst, burst + length);
}

static bool read_byte(char *byte) {
    if (!reading.err && reading.taken == reading.keys.length) {
        buf_clear(&reading.keys);
        reading.taken = 0;
        reading.err = stdin_read_some(&reading.keys, &(bool){false});
        if (reading.keys.length && !reading.is_in_paste)
            mark_burst(&reading.keys);
    }
    if (reading.err || !reading.keys.length)
        return false;
    *byte = reading.keys.data[reading.taken++];
    return true;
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
    reading.is_in_paste = true;
    for (char byte, last = 0; reading.is_in_paste && read_byte(&byte);) {
        /* CR LF is one line end. The terminal's editing mode swaps the two. */
        bool ends_pair = is_line_end(last) && is_line_end(byte) && byte != last;
        last = ends_pair ? 0 : byte;
        if (!ends_pair)
            buf_add(&pasted, is_line_end(byte) ? "\n" : &byte, 1);
        reading.is_in_paste =
            pasted.length < mark || !text_is(pasted.data + pasted.length - mark, PASTE_ENDS);
    }
    if (reading.is_in_paste) {
        reading.is_in_paste = false;
        return CC_EOF;
    }
    AUTO_BUF text = {0};
    text_add_printable(&text, pasted.data, pasted.length - mark);
    el_insertstr(editor, buf_text(&text));
    return CC_REFRESH;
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
    if (!text_is(getenv("TERM"), "dumb"))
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
    reading.prompt = prompt + strspn(prompt, "\n"); /* libedit takes it for one line */
    load_history(history_file);
    mark_pastes(true);
    fwrite(prompt, 1, (size_t)(reading.prompt - prompt), stderr);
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
