#include "agentd/model/usage.h"

#include "agentd/model/draft.h"
#include "lib/spec/price.h"

ModelUsage *model_usage_copy(const ModelUsage *usage) {
    if (!usage)
        return NULL;
    size_t model_size = usage->model ? strlen(usage->model) + 1 : 0;
    size_t purpose_size = usage->purpose ? strlen(usage->purpose) + 1 : 0;
    ModelUsage *copy = xmalloc(sizeof *copy + model_size + purpose_size);
    char *strings = (char *)(copy + 1);
    *copy = *usage;
    if (usage->model)
        copy->model = memcpy(strings, usage->model, model_size);
    if (usage->purpose)
        copy->purpose = memcpy(strings + model_size, usage->purpose, purpose_size);
    return copy;
}

ModelUsage *model_usage_from_json(const json_t *json) {
    if (!json_is_object(json))
        return NULL;
    return model_usage_copy(&(ModelUsage){
        .model = jstr(json, "model"),
        .purpose = jstr(json, "purpose"),
        .input_tokens = jint(json, "input_tokens"),
        .output_tokens = jint(json, "output_tokens"),
        .cached_tokens = jint(json, "cached_tokens"),
        .is_priced = jget(json, "cost_usd") != NULL,
        .cost_usd = jnum(json, "cost_usd"),
        .budget_usd = jnum(json, "budget_usd"),
    });
}

json_t *model_usage_to_json(const ModelUsage *usage) {
    if (!usage)
        return NULL;
    return json_pack("{s:s?, s:I, s:I, s:I, s:o?, s:f, s:s*}", "model", usage->model,  //
                     "input_tokens", (json_int_t)usage->input_tokens,                  //
                     "output_tokens", (json_int_t)usage->output_tokens,                //
                     "cached_tokens", (json_int_t)usage->cached_tokens,                //
                     "cost_usd", usage->is_priced ? json_real(usage->cost_usd) : NULL, //
                     "budget_usd", usage->budget_usd, "purpose", usage->purpose);
}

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
