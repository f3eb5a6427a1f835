#include "agentd/stages/consult.h"

typedef struct {
    Op op;
    const Occasion *at;
    Conclusion *conclude;
} Consulting;

static void answered(Error *err, json_t *taken, void *self) {
    AUTO(json_t) answer = taken;
    Consulting *consulting = self;
    op_finish(&consulting->op, err, err ? NULL : consulting->conclude(consulting->at, answer));
}

Op *consult_start(const Occasion *at, const char *purpose, const char *system, const char *question,
                  Conclusion *conclude, Then then) {
    static const OpType type = {.size = sizeof(Consulting)};
    Consulting *consulting = op_new(&type, then);
    consulting->at = at;
    consulting->conclude = conclude;
    const json_t *settings = at->run->settings;
    const json_t *model = jget(jget(settings, "other_models"), purpose) ?: jget(settings, "model");
    side_call_start(at->run, &(SideCall){purpose, at->key, model, system, question},
                    THEN(consulting, answered));
    return &consulting->op;
}

json_t *consult_shrug(const json_t *answer, const char *consequence, const char *otherwise) {
    return json_pack("{s:o, s:b}", "summary",
                     json_textf("%s, as %s", consequence, jstr_or(answer, "fault", otherwise)), "failed",
                     true);
}
