#include "agentd/stages/consult.h"

typedef struct {
    Op op;
    const StageContext *at;
    Conclusion *conclude;
    SideAnswer answer;
} Consulting;

static void answered(Error *err, json_t *nothing, void *self) {
    Consulting *consulting = self;
    if (!err)
        consulting->conclude(consulting->at, &consulting->answer);
    op_finish(&consulting->op, err, NULL);
}

static void consulting_clear(void *self) {
    side_answer_clear(&((Consulting *)self)->answer);
}

Op *consult_start(const StageContext *at, SideQuestion question, Conclusion *conclude, Then then) {
    static const OpType type = {.size = sizeof(Consulting), .clear = consulting_clear};
    Consulting *consulting = op_new(&type, then);
    consulting->at = at;
    consulting->conclude = conclude;
    question.key = at->site.key;
    question.model = settings_other_model(at->run->pinned, question.purpose) ?: at->run->pinned->model;
    side_call_ask_start(at->run, &question, &consulting->answer, THEN(consulting, answered));
    return &consulting->op;
}

void consult_give_up(const StageContext *at, const SideAnswer *answer, const char *consequence,
                     const char *otherwise) {
    at->outcome->summary = xformat("%s, as %s", consequence, answer->fault ?: otherwise);
    at->outcome->failed = true;
}
