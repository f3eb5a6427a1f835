#pragma once

#include "lib/base/base.h"

/* Percent-encodes all but unreserved characters. The caller frees the text. */
MUST_USE char *url_escape(const char *text);
/* The reverse, for `length` bytes. */
MUST_USE char *url_unescape(const char *text, size_t length);
/* `base` and `path` with exactly one slash between them. The caller frees the text. */
MUST_USE char *url_join(const char *base, const char *path);
/* One part of a URL, a CURLUPart, or NULL; the port is never left out. The caller frees the text. */
MUST_USE char *url_part(const char *url, int part);
/* Its host, with an international name in its ASCII form; or NULL. The caller frees the text. */
MUST_USE char *url_ascii_host(const char *url);
/* A URL up to its path, by its text alone: the rest may be a template, which no parser takes. The caller
 * frees the text. */
MUST_USE char *url_origin(const char *url);
/* Whether both have the same scheme, host and port. */
bool url_same_origin(const char *a, const char *b);
/* The port of a URL on localhost, 127.0.0.0/8, 0.0.0.0 or [::1]; else 0. */
int url_loopback_port(const char *url);
/* 0 if it is no URL. */
int url_port(const char *url);
/* Whether a URL's host is an IPv4 address, not a name. */
bool url_host_is_address(const char *host);
