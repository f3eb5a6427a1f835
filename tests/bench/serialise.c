/* `serialise FILE` prints the microseconds of CPU that jansson takes to write that JSON as text, once. */
#include <stdio.h>
#include <time.h>

#include "lib/base/base.h"
#include "lib/base/file.h"

enum { ROUNDS = 100 };

int main(int argc, char **argv) {
    AUTO(json_t) value = NULL;
    Error *err =
        argc == 2 ? file_read_json(argv[1], &value) : error_new(ERR_INVALID, "usage: serialise FILE");
    if (err)
        return error_report("serialise", err);
    clock_t start = clock();
    for (int round = 0; round < ROUNDS; round++)
        free(json_dumps(value, JSON_COMPACT));
    printf("%f\n", (double)(clock() - start) * 1e6 / CLOCKS_PER_SEC / ROUNDS);
    return 0;
}
