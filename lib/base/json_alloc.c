/* jansson's memory. An invocation makes and frees thousands of small values in bursts, and glibc caches only
 * seven blocks of a size. All are malloc()'s own blocks, so free() may be given one too. */
#include <malloc.h>

#include "lib/base/base.h"

enum { SIZES = 12, SIZE_STEP = 16, SMALLEST = 24 };
#ifdef SANITIZED
enum { MOST_SPARES = 0 }; /* a spare would hide a use after free */
#else
enum { MOST_SPARES = 1000 };
#endif

static _Thread_local struct {
    void *first; /* each starts with a pointer to the next */
    int count;
} spares[SIZES];

static void *take(size_t size) {
    size_t kind = (MAX(size, SMALLEST) - SMALLEST + SIZE_STEP - 1) / SIZE_STEP;
    if (kind >= SIZES || !spares[kind].count)
        return xmalloc(size);
    void *block = spares[kind].first;
    spares[kind].first = *(void **)block;
    spares[kind].count--;
    return block;
}

static void give(void *block) {
    size_t size = malloc_usable_size(block), kind = size < SMALLEST ? SIZES : (size - SMALLEST) / SIZE_STEP;
    if (kind >= SIZES || spares[kind].count >= MOST_SPARES) {
        free(block);
        return;
    }
    *(void **)block = spares[kind].first;
    spares[kind].first = block;
    spares[kind].count++;
}

void json_use_own_memory(void) {
    json_set_alloc_funcs(take, give);
}

void json_release_spares(void) {
    for (size_t kind = 0; kind < SIZES; kind++)
        while (spares[kind].count)
            free(take(SMALLEST + kind * SIZE_STEP));
}
