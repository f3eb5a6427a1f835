/* `routing.mode: auto`: a short model call picks a collaborator, whose answer is the run's. */
#include <ctype.h>

#include "agentd/run/calls.h"
#include "agentd/run/child.h"
#include "agentd/run/turn.h"
#include "agentd/stages/consult.h"

enum { EXCERPT_BYTES = 200 };

static const json_t *collaborators(const Occasion *at) {
    return jget(at->run->settings, "collaborators");
}

static bool has_collaborators(const Occasion *at) {
    return json_array_size(collaborators(at));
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
static const char *chosen_in(const Occasion *at, const char *text) {
    const char *start = text + strspn(text, " \t\r\n*`\"'"), *named = NULL;
    size_t count = 0;
    EACH_ITEM(collaborators(at), item) {
        const char *name = json_string_value(item), *found = find_name(text, name);
        if (found == start)
            return name;
        if (found) {
            named = name;
            count++;
        }
    }
    return count == 1 ? named : NULL;
}

static json_t *conclude(const Occasion *at, const json_t *answer) {
    const char *fault = jstr(answer, "fault"), *chosen = fault ? NULL : chosen_in(at, jstr(answer, "text"));
    if (chosen)
        return json_pack("{s:o, s:s}", "summary", json_textf("%s gets the message", chosen), "agent", chosen);
    AUTO_BUF cause = {0};
    buf_puts(&cause, fault ?: "the model answered: ");
    if (!fault)
        text_add_excerpt(&cause, jstr(answer, "text"), EXCERPT_BYTES);
    AUTO(json_t) summary = json_textf("no collaborator was picked, as %s", cause.data);
    return json_pack("{s:O, s:b, s:{s:s, s:O}}", "summary", summary, "failed", true, "error", "code",
                     "routing_failed", "message", summary);
}

static Op *choose_start(const Occasion *at, Then then) {
    AUTO_BUF system = {0};
    AUTO_BUF question = {0};
    buf_puts(&system, "Pick the agent that is best suited to the request, and answer with its name alone:");
    EACH_ITEM(collaborators(at), item) {
        const char *name = json_string_value(item);
        buf_printf(&system, "\n- %s: %s", name, jstr_or(jget(at->run->settings, "routing"), name, ""));
    }
    side_call_add_request(&question, at->run);
    return consult_start(at, "routing", system.data, buf_text(&question), conclude, then);
}

const Stage stage_routing = {.name = "routing",
                             .point = BEFORE_FIRST_TURN,
                             .setting = "routing",
                             .applies = has_collaborators,
                             .start = choose_start};

typedef struct {
    Op op;
    Run *run;
} Passing;

/* The handoff has events of its own. */
static json_t *silence(void) {
    return json_pack("{s:b}", "silent", true);
}

static void child_answered(Error *err, json_t *taken, void *self) {
    AUTO(json_t) answer = taken;
    Passing *passing = self;
    if (!err && !op_stopped(&passing->op))
        turn_say(passing->run, answer);
    op_finish(&passing->op, err, silence());
}

static Op *pass_on_start(const Occasion *at, Then then) {
    static const OpType type = {.size = sizeof(Passing)};
    Run *run = at->run;
    AUTO_BUF earlier = {0};
    side_call_add_earlier(&earlier, run);
    AUTO(json_t) context =
        earlier.length ? json_textf("Earlier in the conversation:\n%s", earlier.data) : NULL;
    Handoff handoff = {.key = "routed",
                       .agent = jstr(jget(stages_outcomes(run, at->point, NULL), "routing"), "agent"),
                       .message = jget(run->state.accepted, "message"),
                       .context = context};
    /* If the transfer is guarded, the agent takes the turn itself, so that it is judged like any other call.
     */
    AUTO(json_t) arguments = json_pack("{s:s, s:O}", "agent", handoff.agent, "message", handoff.message);
    if (!map_get(&run->state.children_by_key, handoff.key) &&
        calls_would_be_guarded(run, "transfer_to_agent", arguments))
        return op_return(NULL, silence(), then);
    Child *child = NULL;
    Error *err = child_start(run, &handoff, &child);
    if (err)
        return op_return(err, silence(), then);
    Passing *passing = op_new(&type, then);
    passing->run = run;
    child_wait_start(child, THEN(passing, child_answered));
    return &passing->op;
}

const Stage stage_routed = {.name = "routed",
                            .point = BEFORE_FIRST_TURN,
                            .setting = "routing",
                            .applies = has_collaborators,
                            .start = pass_on_start};
