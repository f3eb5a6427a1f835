/* What an MCP server (RFC 9728) and its authorization server (RFC 8414, OpenID Connect) say of themselves.
 * `server_url` is the MCP server's, from the agentfile. Nothing here looks a name up. */
#pragma once

#include "lib/spec/rows.h"

/* Whether a URL that a server has named may be used: https, or http from one loopback server to another. */
MUST_USE Error *oauth_check_url(const char *url, const char *server_url);
/* Whether the agentfile as good as gives `url`: it is on the MCP server's origin, or both are on loopback. */
bool oauth_is_beside(const char *url, const char *server_url);
/* A server's text as one short line, without any known secret. Returned by value. */
typedef struct {
    char text[256];
} Quote;
Quote oauth_quote(const char *text);

typedef struct {
    char *resource;
    TextList authorization_servers, scopes_supported;
} ResourceMetadata;
extern const RowTable resource_metadata_table;

/* Where the document may be, in the order to try. The caller clears the list. */
TextList resource_metadata_urls(const char *server_url);
/* Fills a zeroed one, which the caller clears even on failure. It must be about that server. */
MUST_USE Error *resource_metadata_read(const json_t *json, const char *server_url, ResourceMetadata *out);

typedef struct {
    char *issuer, *authorization_endpoint, *token_endpoint;
    char *registration_endpoint, *revocation_endpoint; /* optional */
    TextList scopes_supported, code_challenge_methods_supported, token_endpoint_auth_methods_supported;
    bool client_id_metadata_document_supported, authorization_response_iss_parameter_supported;
} IssuerMetadata;
extern const RowTable issuer_metadata_table;

TextList issuer_metadata_urls(const char *issuer);
/* Likewise. It must be that issuer's and offer PKCE, and each of its URLs passes oauth_check_url(). */
MUST_USE Error *issuer_metadata_read(const json_t *json, const char *issuer, const char *server_url,
                                     IssuerMetadata *out);
