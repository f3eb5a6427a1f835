#include "swarmctl/terminal/transcript.h"

enum { PATIENCE_MS = 1500 };

struct Speaker {
    TAILQ_ENTRY(Speaker) link;
    Transcript *transcript;
    char *id, *label;
    Style colour;
    bool bare;
    Buf unfinished; /* the start of a line, not yet shown */
};

struct Transcript {
    TAILQ_HEAD(, Speaker) speakers;
    Speaker *floor;  /* whose line is open */
    json_t *waiting; /* [{label?, colour, style, text}] */
    Timer patience;
};

Transcript *transcript_new(void) {
    Transcript *transcript = xalloc(sizeof *transcript);
    TAILQ_INIT(&transcript->speakers);
    transcript->waiting = json_array();
    return transcript;
}

void transcript_free(Transcript *transcript) {
    while (!TAILQ_EMPTY(&transcript->speakers))
        speaker_leave(TAILQ_FIRST(&transcript->speakers));
    transcript_flush(transcript);
    json_decref(transcript->waiting);
    free(transcript);
}

Speaker *transcript_find(const Transcript *transcript, const char *id) {
    Speaker *speaker;
    TAILQ_FOREACH(speaker, &transcript->speakers, link)
        if (text_is(speaker->id, id))
            return speaker;
    return NULL;
}

static char *free_label(const Transcript *transcript, const char *name) {
    long highest = 0;
    Speaker *speaker;
    TAILQ_FOREACH(speaker, &transcript->speakers, link) {
        const char *rest = text_after(speaker->label, name);
        if (rest && (!*rest || *rest == '#'))
            highest = MAX(highest, *rest ? strtol(rest + 1, NULL, 10) : 1);
    }
    return highest ? xformat("%s#%ld", name, highest + 1) : xstrdup(name);
}

Speaker *transcript_join(Transcript *transcript, const char *id, const char *name, bool bare) {
    Speaker *speaker = xalloc(sizeof *speaker);
    *speaker = (Speaker){
        .transcript = transcript, .id = xstrdup(id), .label = free_label(transcript, name), .bare = bare};
    speaker->colour = output_style_of(speaker->label);
    TAILQ_INSERT_TAIL(&transcript->speakers, speaker, link);
    return speaker;
}

const char *speaker_label(const Speaker *speaker) {
    return speaker->label;
}

static FILE *stream_of(const Speaker *speaker) {
    return speaker->bare ? stdout : stderr;
}

static void end_open_line(Transcript *transcript) {
    if (transcript->floor)
        fputc('\n', stream_of(MOVE(transcript->floor)));
}

void transcript_flush(Transcript *transcript) {
    timer_clear(&transcript->patience);
    end_open_line(transcript);
    EACH_ITEM(transcript->waiting, line) {
        const char *label = jstr(line, "label");
        if (label)
            output(stderr, (Style)jint(line, "colour"), "[%s] ", label);
        output(label ? stderr : stdout, (Style)jint(line, "style"), "%s", jstr(line, "text"));
        fputc('\n', label ? stderr : stdout);
    }
    json_array_clear(transcript->waiting);
}

static void stream_unfinished(Speaker *speaker) {
    if (speaker->transcript->floor != speaker && !speaker->bare)
        output(stderr, speaker->colour, "[%s] ", speaker->label);
    speaker->transcript->floor = speaker;
    output(stream_of(speaker), PLAIN, "%s", buf_text(&speaker->unfinished));
    fflush(stream_of(speaker));
    buf_consume(&speaker->unfinished, speaker->unfinished.length);
}

static void pass_floor(void *user) {
    Transcript *transcript = user;
    transcript_flush(transcript);
    Speaker *speaker;
    TAILQ_FOREACH(speaker, &transcript->speakers, link)
        if (speaker->unfinished.length && !transcript->floor)
            stream_unfinished(speaker);
}

static void add_line(Speaker *speaker, bool labelled, Style style, const char *text) {
    Transcript *transcript = speaker->transcript;
    json_array_append_new(transcript->waiting,
                          json_pack("{s:s*, s:i, s:i, s:o}", "label", labelled ? speaker->label : NULL,
                                    "colour", speaker->colour, "style", style, "text", json_text(text)));
    if (!transcript->floor)
        transcript_flush(transcript);
    else if (json_array_size(transcript->waiting) == 1)
        timer_set(&transcript->patience, PATIENCE_MS, pass_floor, transcript);
}

static void end_line(Speaker *speaker) {
    if (speaker->transcript->floor == speaker) {
        stream_unfinished(speaker);
        pass_floor(speaker->transcript);
        return;
    }
    add_line(speaker, !speaker->bare, PLAIN, buf_text(&speaker->unfinished));
    buf_consume(&speaker->unfinished, speaker->unfinished.length);
}

void speaker_say(Speaker *speaker, const char *text, size_t length) {
    AUTO_BUF printable = {0};
    text_add_printable(&printable, text, length);
    const char *rest = buf_text(&printable);
    for (const char *end; (end = strchr(rest, '\n')); rest = end + 1) {
        buf_add(&speaker->unfinished, rest, (size_t)(end - rest));
        end_line(speaker);
    }
    buf_puts(&speaker->unfinished, rest);
    const Speaker *floor = speaker->transcript->floor;
    if (speaker->unfinished.length && (!floor || floor == speaker))
        stream_unfinished(speaker);
}

void speaker_pause(Speaker *speaker) {
    if (speaker->unfinished.length || speaker->transcript->floor == speaker)
        end_line(speaker);
}

void speaker_note(Speaker *speaker, Style style, const char *format, ...) {
    va_list args;
    va_start(args, format);
    AUTO(char) text = xvformat(format, args);
    va_end(args);
    AUTO_BUF line = {0};
    text_add_excerpt(&line, text, strlen(text));
    speaker_pause(speaker);
    add_line(speaker, true, style, buf_text(&line));
}

void speaker_leave(Speaker *speaker) {
    speaker_pause(speaker);
    TAILQ_REMOVE(&speaker->transcript->speakers, speaker, link);
    free(speaker->id);
    free(speaker->label);
    buf_clear(&speaker->unfinished);
    free(speaker);
}
