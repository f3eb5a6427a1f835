/* The layout is that of "The Write-Ahead Log" in SQLite's "Database File Format". Each frame's checksum goes
 * on from the one stored before it, so a frame can be checked even if an earlier one is wrong. */
#include "agentd/store/lost_commits.h"

#include <endian.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <time.h>

#include "lib/base/base.h"

enum { MAGIC = 0x377f0682, MAGIC_BIG_ENDIAN = MAGIC + 1, MAX_PAGE_BYTES = 65536, SECTOR_BYTES = 512 };

/* All are stored big-endian. */
typedef struct {
    uint32_t magic, version, page_bytes, sequence, salt[2], checksum[2];
} LogHeader;

typedef struct {
    uint32_t page, pages_after_commit; /* the second is 0 unless the frame ends a commit */
    uint32_t salt[2], checksum[2];
    uint32_t data[];
} Frame;
DEFINE_AUTO(Frame, free)

/* `sum` is in its stored form, before and after. */
static void add_to_checksum(const LogHeader *header, uint32_t sum[2], const void *data, size_t bytes) {
    bool is_big_endian = be32toh(header->magic) == MAGIC_BIG_ENDIAN;
    uint32_t first = be32toh(sum[0]), second = be32toh(sum[1]), words[2];
    for (size_t at = 0; at < bytes; at += sizeof words) {
        memcpy(words, (const char *)data + at, sizeof words);
        first += (is_big_endian ? be32toh(words[0]) : le32toh(words[0])) + second;
        second += (is_big_endian ? be32toh(words[1]) : le32toh(words[1])) + first;
    }
    sum[0] = htobe32(first);
    sum[1] = htobe32(second);
}

static bool is_same_pair(const uint32_t a[2], const uint32_t b[2]) {
    return a[0] == b[0] && a[1] == b[1];
}

static bool is_sound(const LogHeader *header) {
    uint32_t sum[2] = {0}, page_bytes = be32toh(header->page_bytes);
    add_to_checksum(header, sum, header, offsetof(LogHeader, checksum));
    return (be32toh(header->magic) | 1) == MAGIC_BIG_ENDIAN && is_same_pair(sum, header->checksum) &&
           page_bytes <= MAX_PAGE_BYTES && page_bytes % sizeof sum == 0;
}

bool log_has_lost_commits(const char *log_path) {
    AUTO_FD fd = open(log_path, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    LogHeader header;
    if (fd < 0 || read(fd, &header, sizeof header) != sizeof header)
        return false;
    if (!is_sound(&header))
        return read(fd, &(char){0}, 1) == 1; /* a header is synced before any frame follows it */

    size_t page_bytes = be32toh(header.page_bytes), frame_bytes = sizeof(Frame) + page_bytes;
    AUTO(Frame) frame = xmalloc(frame_bytes);
    uint32_t sum[2] = {header.checksum[0], header.checksum[1]};
    bool is_dropped = false, follows_commit = false;
    for (size_t at = sizeof header; read(fd, frame, frame_bytes) == (ssize_t)frame_bytes; at += frame_bytes) {
        add_to_checksum(&header, sum, frame, offsetof(Frame, salt));
        add_to_checksum(&header, sum, frame->data, page_bytes);
        /* A frame with another salt is left over from an earlier use of the file. */
        bool is_right = is_same_pair(frame->salt, header.salt) && is_same_pair(sum, frame->checksum);
        if (is_dropped && is_right && follows_commit)
            return true;
        is_dropped |= !is_right;
        /* Where a header spans two sectors, a power cut may leave an old frame's start before a new checksum.
         */
        bool may_be_torn = !is_right && at % SECTOR_BYTES + sizeof(Frame) > SECTOR_BYTES;
        follows_commit = frame->pages_after_commit && !may_be_torn;
        memcpy(sum, frame->checksum, sizeof sum);
    }
    return false;
}

bool log_is_from_earlier_boot(const char *log_path) {
    struct stat about;
    struct timespec uptime;
    return stat(log_path, &about) == 0 && clock_gettime(CLOCK_BOOTTIME, &uptime) == 0 &&
           about.st_mtime < time(NULL) - uptime.tv_sec;
}
