#include "agentd/model/usage.h"

#include "lib/spec/price.h"

int64_t usage_count(const json_t *object, const char *key, int64_t fallback) {
    int64_t count = jint_or(object, key, fallback);
    return MAX(MIN(count, INT32_MAX), 0);
}

static double rate(const json_t *price, const char *key) {
    return jnum(price, jget(price, key) ? key : "input");
}

static double cost_at(const json_t *price, const Tokens *tokens) {
    const json_t *tier = jget(price, "long");
    if (tier && tokens->input > jint(tier, "above"))
        price = tier;
    int64_t fresh = MAX(tokens->input - tokens->cached - tokens->cache_write, 0);
    return (double)fresh * rate(price, "input") + (double)tokens->cached * rate(price, "cached_input") +
           (double)tokens->cache_write * rate(price, "cache_write") +
           (double)tokens->output * jnum(price, "output");
}

json_t *usage_of(const json_t *model, const Tokens *tokens) {
    const json_t *price = jget(model, "price");
    const json_t *counted = price ?: jget(model, "assumed_price");
    double micros = counted
                        ? cost_at(counted, tokens)
                        : (double)(tokens->input * UNPRICED_INPUT_USD + tokens->output * UNPRICED_OUTPUT_USD);
    json_t *dollars = json_dollars(micros / 1e6);
    return json_pack("{s:O?, s:I, s:I, s:I, s:O?, s:o}", "model", jget(model, "label"), "input_tokens",
                     (json_int_t)tokens->input, "output_tokens", (json_int_t)tokens->output, "cached_tokens",
                     (json_int_t)tokens->cached, "cost_usd", price ? dollars : NULL, "budget_usd", dollars);
}
