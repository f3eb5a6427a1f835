/* Old: use event_stream.h. */
#pragma once
#include "agentd/api/event_stream.h"
#define feed_start event_stream_start
#define feed_is_voice event_is_from_answerer
#define feed_describe event_describe
typedef StreamFormat Feed;
