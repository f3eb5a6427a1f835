/* Keeps secrets out of a reply. With an empty mask, the reply passes as it is. */
#pragma once

#include <zlib.h>

#include "agentd/egress/byte_range.h"
#include "agentd/egress/mask.h"

typedef struct {
    int status;
    Headers headers;
    int64_t length; /* of the body; -1 if it is not known */
} ReplyHead;

/* It starts zeroed. Fill in the mask first. */
typedef struct {
    Mask mask;
    bool accepts_gzip;
    ByteRange range;
    bool is_cut;
    ByteWindow window; /* with `is_cut`: what is still to be skipped, and then kept */
    enum {
        BODY_PLAIN,
        BODY_UNPACKED,  /* compressed, for a client that would unpack it itself */
        BODY_INSPECTED, /* compressed though the client did not ask for that, so it gets the very bytes */
    } coding;
    z_stream zlib;
    bool is_mid_stream; /* of zlib */
    Buf withheld;       /* inspected bytes that may hold the start of a secret */
    bool has_ended;
} ReplyFilter;

/* Has the request ask only for a reply that can be filtered. */
void reply_filter_prepare(ReplyFilter *filter, Headers *request);
/* Makes the server's head the client's. `length` is set here. Fails if the body cannot be filtered. */
MUST_USE Error *reply_filter_head(ReplyFilter *filter, bool is_head_request, ReplyHead *head);
/* Filters some of `data`, and sets `*length` to how much. One call does a bounded amount of work, and may add
 * nothing to `out`. `is_all` says that no more data will come; then call it until `has_ended`. After an error
 * the reply must be broken off. */
MUST_USE Error *reply_filter_body(ReplyFilter *filter, const char *data, size_t *length, bool is_all,
                                  Buf *out);
/* Whether a call without data may still give output. */
bool reply_filter_has_backlog(const ReplyFilter *filter);
void reply_filter_clear(ReplyFilter *filter);
