/* The public package registries, which the preset `packages` allows. */
#pragma once

#include "lib/net/destination.h"

/* On ports 80 and 443 only. */
bool registries_have(const Destination *destination);
