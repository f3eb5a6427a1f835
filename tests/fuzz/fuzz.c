#include "tests/fuzz/fuzz.h"

#include <fcntl.h>
#include <stdio.h>

#include "lib/base/file.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    AUTO(char) text = xalloc(size + 1);
    memcpy(text, data, size);
    fuzz(text, size);
    return 0;
}

void fuzz_fail(const char *condition, const char *file, int line) {
    fprintf(stderr, "%s:%d: ERROR: not true: %s\n", file, line, condition);
    abort();
}

void require_storable(const json_t *value) {
    AUTO(char) written = json_compact(value);
    AUTO(json_t) read_back = json_loads(written, JSON_DECODE_ANY | JSON_ALLOW_NUL, NULL);
    REQUIRE(value && read_back);
}

void require_any_split(PieceParser *parse, const char *text, size_t length) {
    AUTO(json_t) whole = parse(text, length, length);
    AUTO(json_t) split = parse(text, length, 1 + length % 23);
    REQUIRE(json_equal(whole, split));
}

json_t *fuzz_lines(const char *text, size_t length) {
    json_t *lines = json_array();
    for (const char *end = text + length, *stop; text < end; text = stop + 1) {
        stop = memchr(text, '\n', (size_t)(end - text)) ?: end;
        json_array_append_new(lines, json_textn(text, (size_t)(stop - text)));
    }
    return lines;
}

const char *fuzz_line(const json_t *lines, size_t index) {
    return json_string_value(json_array_get(lines, index)) ?: "";
}

static char folder[] = "/tmp/fuzz-XXXXXX";

static void remove_folder(void) {
    error_free(dir_remove(folder));
}

const char *fuzz_file(const char *text, size_t length) {
    static char *path;
    static int fd;
    if (!path) {
        REQUIRE(mkdtemp(folder));
        atexit(remove_folder);
        clearenv();
        setenv("HOME", folder, true);
        path = path_join(folder, "input");
        fd = open(path, O_WRONLY | O_CREAT, 0600);
    }
    REQUIRE(pwrite(fd, text, length, 0) == (ssize_t)length && ftruncate(fd, (off_t)length) == 0);
    return path;
}
