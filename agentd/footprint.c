#include "agentd/footprint.h"

#include <link.h>
#include <malloc.h>
#include <sys/mman.h>
#include <unistd.h>

#include "lib/base/json.h"

static int release_object(struct dl_phdr_info *object, size_t size, void *unused) {
    uintptr_t page = (uintptr_t)getpagesize();
    for (const ElfW(Phdr) *segment = object->dlpi_phdr; segment < object->dlpi_phdr + object->dlpi_phnum;
         segment++) {
        /* Whole pages only: one at either end may be shared with data. */
        uintptr_t start = object->dlpi_addr + segment->p_vaddr,
                  end = (start + segment->p_filesz) / page * page;
        start = (start + page - 1) / page * page;
        if (segment->p_type == PT_LOAD && !(segment->p_flags & PF_W) && start < end)
            madvise((void *)start, end - start, MADV_DONTNEED);
    }
    return 0;
}

void footprint_release_code(void) {
    dl_iterate_phdr(release_object, NULL);
}

void footprint_release_heap(void) {
    json_release_spares();
    malloc_trim(0);
}
