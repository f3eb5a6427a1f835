/* Which IP addresses a URL that a model chose may lead to. */
#pragma once

#include "lib/base/base.h"

/* False for loopback, private, link-local and every other special range, also wrapped in IPv6; and for what
 * is not an address. */
bool address_is_public(const char *address);
/* 127.0.0.0/8 or ::1. */
bool address_is_loopback(const char *address);
/* A range is an address, or one with a length, such as 10.0.0.0/8. */
bool address_is_range(const char *range);
bool address_is_within(const char *address, const char *range);
/* Whether all of `range` lies within `wider`. */
bool address_range_is_within(const char *range, const char *wider);
/* Whether every address in it is public. */
bool address_range_is_public(const char *range);
/* `allowed` is a toolset's `allow_private_ips`: true, a list of addresses and CIDR ranges, or NULL. */
bool address_is_allowed(const char *address, const json_t *allowed);
MUST_USE Error *address_check_allowed(const json_t *allowed);
