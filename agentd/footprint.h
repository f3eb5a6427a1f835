#pragma once

/* Unmaps the code that has been run so far; what is still needed comes back from the page cache. Most of it
 * is the start-up of libraries that libcurl links and we never use, which the kernel can then reclaim first.
 */
void footprint_release_code(void);
/* Gives freed memory back to the system. */
void footprint_release_heap(void);
