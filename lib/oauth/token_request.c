#include "lib/oauth/token_request.h"

#include "lib/net/http_client.h"

ROW_TABLE(token_request_table, TokenRequest, "Token request",
          ROW_TEXT(TokenRequest, url, "", .required = true), ROW_TEXT(TokenRequest, rejected, ""),
          ROW_TEXT(TokenRequest, scope, ""), ROW_TEXT(TokenRequest, endpoint, ""),
          ROW_TEXT(TokenRequest, route_addresses, ""),
          ROW_INT(TokenRequest, route_kind, "", .max = ROUTE_PROXY));

ROW_TABLE(token_answer_table, TokenAnswer, "Token answer", ROW_TEXT(TokenAnswer, access_token, ""),
          ROW_INT(TokenAnswer, fresh_ms, ""), ROW_TEXT(TokenAnswer, endpoint, ""),
          ROW_TEXT(TokenAnswer, ended, ""), ROW_TEXT(TokenAnswer, fault, ""));
