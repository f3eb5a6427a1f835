/* What a wire protocol implements: TABLE_ROW(protocols, my_protocol).
 *
 * A `model` is {label, provider, protocol, model, base_url}, and any of
 *   api_key, key_name, key_header, query, aws, beta      how to reach it
 *   withheld_key                                         the variable of a key that was kept from it
 *   max_tokens, temperature and the like, extra_body     as the file states them, if the model takes them
 *   thinking        {effort?, tokens}; an effort of "none" is off. `thinking_style` says which one it takes
 *   price, local, context_window                         `exact_window`: stated by the file
 *   assumed_price   what a cost limit counts while there is no `price`
 *   probe           the kind of server to ask for the real window
 *   cache           prompt caching must be asked for
 *   output_format   when the provider may enforce a schema: "always", "without_tools" or "never"
 *   call_ids        "short" (nine letters or digits) or "any"; default: one word of up to 40 characters
 *   signed_calls, needs_reasoning                        a call is refused without a signature, or reasoning
 *   result_status, max_tokens_field                      what it takes, and under which name */
#pragma once

#include "agentd/model/draft.h"
#include "agentd/model/entries.h"

/* A message that is fit to send: user and tool messages alternate with the assistant's, no text is blank,
 * and ids and names are legal. */
typedef struct {
    Role role;
    const json_t *model;
    const json_t *text; /* NULL in a reply that only calls tools, and in results */
    const json_t *calls, *results;
    const json_t *reasoning;
    const json_t *native; /* what this model's native() gave for it, or NULL */
} WireMessage;

/* What stays the same from one request to the next. */
typedef struct {
    const json_t *model;
    const json_t *tools;  /* [{name, description, parameters}], or NULL */
    const json_t *output; /* the agent's, if the provider is to enforce it */
    bool has_calls;       /* in the history */
} Setup;

typedef struct {
    const char *name;

    /* Either this alone, for a model with no server. It gives the reply; the turn's callbacks go unused. */
    Op *(*answer_start)(const ModelTurn *turn, Sink sink, Then then);

    /* Or the rest. The caller frees the path, which follows `base_url`. */
    char *(*path)(const json_t *model);
    const char *key_header; /* default: Authorization, as a bearer token */
    /* Fills in all of a request but the system prompt and the messages. */
    void (*prepare)(const Setup *setup, json_t *body, json_t *headers);
    /* Writes the system prompt (or NULL), and opens the list of messages. */
    void (*open)(Buf *out, const json_t *model, const char *system);
    /* Writes the list's items for a message, each with a comma after it. */
    void (*write)(Buf *out, const WireMessage *message);
    /* Optional: marks the message just written, the last, as the end of what the provider should cache. */
    void (*mark_cache)(Buf *out);

    /* Optional, for a stream that is not SSE: if `bytes` start with a whole frame, sets its `*size`, and its
     * `*event`, which the caller owns. */
    Error *(*unframe)(const char *bytes, size_t length, size_t *size, json_t **event);
    bool ends_with_done;  /* "data: [DONE]" is enough to end a reply */
    bool any_stop_reason; /* its servers have words of their own for a good end, or give none */
    bool may_run_tools;   /* a server may be an agent, which shows calls that it has run itself */
    /* Takes in an event, or a whole reply from a server that would not stream. */
    Error *(*read)(Draft *draft, const json_t *event);
    /* What must go back with a finished reply and is not in its neutral form, or NULL. The caller owns it. */
    json_t *(*native)(const Draft *draft);
} Protocol;
DECLARE_TABLE(Protocol, protocols);

/* NULL if this version has none by the name that `model` gives. */
const Protocol *protocol_of(const json_t *model);

/* Sets `to[to_key]` to `from[key]`, if there is one. */
void copy_member(json_t *to, const char *to_key, const json_t *from, const char *key);
/* `parent[key]`, an object that is added if need be. Borrowed. */
json_t *member_object(json_t *parent, const char *key);
/* Claude's `thinking` and `output_config.effort`, which Bedrock takes as well. */
void claude_add_thinking(const json_t *model, json_t *body);
/* What Gemini takes for the signature of a call that another model made. */
#define FOREIGN_SIGNATURE "skip_thought_signature_validator"
