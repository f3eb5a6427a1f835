/* A secret that a range cuts in two would pass the mask. So the server is asked for a margin on both sides,
 * and the margins are cut off again once the whole has been masked. */
#pragma once

#include "lib/net/headers.h"

typedef struct {
    bool is_asked;
    int64_t first, last; /* -1 where the client left one out: "5-", or "-5" for the last five bytes */
} ByteRange;

/* Widens the request's Range, and gives the original. One that is not a single range of bytes is removed,
 * which asks for the whole. */
ByteRange byte_range_widen(Headers *request, int64_t margin);

/* What to keep of a 206 reply's body. */
typedef struct {
    int64_t skipped, length; /* a length of 0: the range lies past the end */
} ByteWindow;
/* Rewrites the reply's Content-Range to match. */
MUST_USE Error *byte_range_narrow(const ByteRange *range, Headers *reply, ByteWindow *out);
