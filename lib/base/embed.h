#pragma once

/* Compiles a file, named from the top of the tree, into the program as the NUL-terminated `name`. The
 * Makefile rebuilds a source when a .json, .yaml, .sql or .txt file beside it changes. */
#define EMBED(name, path)                                                                                    \
    __asm__(".pushsection .rodata\n" #name ":\n.incbin \"" path "\"\n.byte 0\n.popsection");                 \
    extern const char name[] __attribute__((visibility("hidden")))
