/* `routing.mode: auto`: a short model call picks a collaborator, whose answer is the run's. */
#include <ctype.h>

#include "agentd/run/calls.h"
#include "agentd/run/child.h"
#include "agentd/run/turn.h"
#include "agentd/stages/consult.h"

enum { EXCERPT_BYTES = 200 };

static bool is_on(const Run *run) {
    return run->pinned->routing.items && run->pinned->collaborators.count;
}

static bool is_in_name(char letter) {
    return isalnum((unsigned char)letter) || letter == '-' || letter == '_';
}

/* Where `name` first stands in `text` as a word of its own, or NULL. */
static const char *find_name(const char *text, const char *name) {
    for (const char *at = text; (at = strcasestr(at, name)); at++)
        if ((at == text || !is_in_name(at[-1])) && !is_in_name(at[strlen(name)]))
            return at;
    return NULL;
}

/* The collaborator that `text` starts with, or else the only one that it names; NULL if there is none. */
static const char *chosen_in(const StageContext *at, const char *text) {
    const char *start = text + strspn(text, " \t\r\n*`\"'"), *named = NULL;
    size_t count = 0;
    EACH_OF(at->run->pinned->collaborators, item) {
        const char *name = *item, *found = find_name(text, name);
        if (found == start)
            return name;
        if (found) {
            named = name;
            count++;
        }
    }
    return count == 1 ? named : NULL;
}

static void conclude(const StageContext *at, const SideAnswer *answer) {
    StageOutcome *outcome = at->outcome;
    outcome->agent = answer->fault ? NULL : xstrdup(chosen_in(at, answer->text));
    if (outcome->agent) {
        outcome->summary = xformat("%s gets the message", outcome->agent);
        return;
    }
    AUTO_BUF cause = {0};
    buf_puts(&cause, answer->fault ?: "the model answered: ");
    if (!answer->fault)
        text_add_excerpt(&cause, answer->text, EXCERPT_BYTES);
    outcome->summary = xformat("no collaborator was picked, as %s", cause.data);
    outcome->failed = true;
    outcome->error = error_code(error_new(ERR_FAILED, "%s", outcome->summary), "routing_failed");
}

static Op *choose_start(const StageContext *at, Then then) {
    AUTO_BUF system = {0};
    AUTO_BUF question = {0};
    buf_puts(&system, "Pick the agent that is best suited to the request, and answer with its name alone:");
    EACH_OF(at->run->pinned->collaborators, item) {
        const NamedText *description = MAP_FIND(at->run->pinned->routing, *item);
        buf_printf(&system, "\n- %s: %s", *item, description ? description->text : "");
    }
    side_call_add_request(&question, at->run);
    SideQuestion asked = {"routing", .system = system.data, .text = buf_text(&question)};
    return consult_start(at, asked, conclude, then);
}

const Stage stage_routing = {
    .name = "routing", .point = BEFORE_FIRST_TURN, .is_on = is_on, .start = choose_start};

typedef struct {
    Op op;
    Run *run;
} Passing;

static void child_answered(Error *err, json_t *taken, void *self) {
    AUTO(json_t) answer = taken;
    Passing *passing = self;
    if (!err && !op_stopped(&passing->op))
        turn_say(passing->run, answer);
    op_finish(&passing->op, err, NULL);
}

static Op *pass_on_start(const StageContext *at, Then then) {
    static const OpType type = {.size = sizeof(Passing)};
    Run *run = at->run;
    at->outcome->silent = true; /* the handoff has events of its own */
    AUTO_BUF earlier = {0};
    side_call_add_earlier(&earlier, run);
    AUTO(json_t) context =
        earlier.length ? json_textf("Earlier in the conversation:\n%s", earlier.data) : NULL;
    Handoff handoff = {.key = "routed",
                       .agent = state_stage_outcome(&run->state, at->site, "routing")->agent,
                       .message = run->state.start->message,
                       .context = context};
    /* If the transfer is guarded, the agent takes the turn itself, so that it is judged like any other call.
     */
    AUTO(json_t) arguments = json_pack("{s:s, s:O}", "agent", handoff.agent, "message", handoff.message);
    if (!state_child(&run->state, handoff.key) && calls_would_be_guarded(run, "transfer_to_agent", arguments))
        return op_return(NULL, NULL, then);
    Child *child = NULL;
    Error *err = child_start(run, &handoff, &child);
    if (err)
        return op_return(err, NULL, then);
    Passing *passing = op_new(&type, then);
    passing->run = run;
    child_wait_start(child, THEN(passing, child_answered));
    return &passing->op;
}

const Stage stage_routed = {
    .name = "routed", .point = BEFORE_FIRST_TURN, .is_on = is_on, .start = pass_on_start};
