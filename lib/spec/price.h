/* What a cost limit counts for a model that has neither `price` nor `assumed_price`. */
#pragma once

enum { UNPRICED_INPUT_USD = 1, UNPRICED_OUTPUT_USD = 3 }; /* for a million tokens */
