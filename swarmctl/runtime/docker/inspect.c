/* What exists, according to the labels in the engine. */
#include <sysexits.h>

#include "swarmctl/runtime/docker/docker.h"
#include "swarmctl/runtime/docker/network.h"
#include "swarmctl/runtime/engine/container.h"
#include "swarmctl/runtime/engine/engine.h"
#include "swarmctl/runtime/engine/layout.h"
#include "swarmctl/runtime/engine/log_frames.h"
#include "swarmctl/runtime/engine/names.h"

enum { EVENTS_MS = 2000 };
/* {"event":["oom"]} */
#define OOM_EVENTS "%7B%22event%22%3A%5B%22oom%22%5D%7D"

Op *docker_survey_start(const char *swarm, Then then) {
    AUTO(char) filter = labels_filter(swarm, NULL, NULL);
    Op *all = op_all(true, then);
    containers_list_start(swarm, NULL, NULL, op_all_slot(all));
    engine_start(ENGINE_GET, op_all_slot(all), "/volumes?%s", filter);
    engine_start(ENGINE_GET, op_all_slot(all), "/networks?%s", filter);
    return all;
}

json_t *survey_containers(const json_t *survey) {
    return json_array_get(survey, 0);
}

static json_t *survey_volumes(const json_t *survey) {
    return jget(json_array_get(survey, 1), "Volumes");
}

static json_t *survey_networks(const json_t *survey) {
    return json_array_get(survey, 2);
}

bool survey_has(const json_t *survey, const char *name) {
    AUTO(char) rooted = xformat("/%s", name);
    bool found = false;
    EACH_ITEM(survey_containers(survey), container)
        found |= json_array_has(jget(container, "Names"), rooted) && jstr_is(container, "State", "running");
    EACH_ITEM(survey_volumes(survey), volume)
        found |= jstr_is(volume, "Name", name);
    EACH_ITEM(survey_networks(survey), network)
        found |= jstr_is(network, "Name", name);
    return found;
}

typedef struct {
    Sequence sequence;
    const char *swarm; /* NULL for all */
    bool measure;
    json_t *survey, *details;
    Buf kills; /* the engine's `oom` events, a line each */
    LiveSwarms *swarms;
    LiveSwarm *live;
} Inspection;

static void inspection_clear(void *self) {
    Inspection *inspection = self;
    json_decref(inspection->survey);
    json_decref(inspection->details);
    buf_clear(&inspection->kills);
}

static void add_swarms(LiveSwarms *swarms, const json_t *survey) {
    const json_t *lists[] = {survey_containers(survey), survey_volumes(survey), survey_networks(survey)};
    for (size_t i = 0; i < COUNT(lists); i++)
        EACH_ITEM(lists[i], item)
            live_swarms_add(swarms, identity_in_labels(item))->running |=
                text_is(label_of(item, LABEL_ROLE), ROLE_AGENT);
}

static Op *take_survey(void *self) {
    return docker_survey_start(((Inspection *)self)->swarm, NEXT(self));
}

static Op *list_swarms(void *self) {
    Inspection *inspection = self;
    add_swarms(inspection->swarms, inspection->sequence.last);
    return NULL;
}

Op *docker_swarms_start(LiveSwarms *swarms, Then then) {
    static Step *const steps[] = {take_survey, list_swarms, NULL};
    Inspection *inspection = sequence_new(sizeof *inspection, NULL, then);
    inspection->swarms = swarms;
    return sequence_run(inspection, steps);
}

static Op *inspect_agents(void *self) {
    Inspection *inspection = self;
    inspection->survey = MOVE(inspection->sequence.last);
    Op *all = op_all(true, NEXT(self));
    EACH_ITEM(survey_containers(inspection->survey), container)
        if (text_is(label_of(container, LABEL_ROLE), ROLE_AGENT))
            engine_start(ENGINE_FIND, op_all_slot(all), "/containers/%s/json", jstr(container, "Id"));
    return all;
}

static Error *kills_arrived(const char *data, size_t length, void *self) {
    buf_add(&((Inspection *)self)->kills, data, length);
    return NULL;
}

/* A container forgets why it was killed when it starts again, but the engine keeps its latest events. */
static Op *ask_for_kills(void *self) {
    Inspection *inspection = self;
    inspection->details = MOVE(inspection->sequence.last);
    bool has_restarted = false;
    EACH_ITEM(inspection->details, detail)
        has_restarted |= jint(detail, "RestartCount") > 0;
    if (!has_restarted)
        return NULL;
    long long now_ms = clock_unix_ms();
    Op *events = engine_start(&(EngineCall){.http.on_data = kills_arrived}, NEXT_ANYWAY(self),
                              "/events?since=1&until=%lld.%03lld&filters=%s", now_ms / 1000, now_ms % 1000,
                              OOM_EVENTS);
    return op_limit(events, EVENTS_MS, error_new(ERR_TIMEOUT, "the engine's clock is behind"));
}

static int64_t last_kill_ms(const Inspection *inspection, const json_t *detail) {
    const json_t *state = jget(detail, "State");
    if (jbool(state, "OOMKilled") && (jbool(state, "Restarting") || !jbool(state, "Running")))
        return engine_time_ns(jstr_or(state, "FinishedAt", "")) / 1000000;
    int64_t last_ms = 0, started_ms = engine_time_ns(jstr_or(state, "StartedAt", "")) / 1000000;
    for (const char *line = buf_text(&inspection->kills), *end; (end = strchr(line, '\n')); line = end + 1) {
        AUTO(json_t) event = NULL;
        error_free(json_parse(line, (size_t)(end - line), &event));
        int64_t at_ms = jint(event, "timeNano") / 1000000;
        if (jstr_is(jget(event, "Actor"), "ID", jstr(detail, "Id")) && at_ms <= started_ms)
            last_ms = at_ms;
    }
    return last_ms;
}

static Op *measure_agents(void *self) {
    Inspection *inspection = self;
    Op *all = op_all(true, NEXT(self));
    EACH_ITEM(inspection->measure ? inspection->details : NULL, detail)
        docker_memory_start(jstr(detail, "Id"), jint(jget(detail, "State"), "Pid"), op_all_slot(all));
    return all;
}

/* A listed container's Status is such as "Restarting (1) 2 seconds ago". One that exits to have a guard
 * renewed is back in a moment. */
static void read_tool_hosts(LiveAgent *agent, const json_t *survey, const json_t *detail) {
    size_t wanted = 0, up = 0, well = 0;
    EACH_ITEM(jget(container_host(detail), "Mounts"), mount)
        wanted += text_after(jstr_or(mount, "Target", ""), TOOL_HOST_DIR_PREFIX) != NULL;
    EACH_ITEM(survey_containers(survey), container) {
        if (!role_runs_tools(label_of(container, LABEL_ROLE)) ||
            !text_is(label_of(container, LABEL_AGENT), agent->name))
            continue;
        int64_t status = strtol((strchr(jstr_or(container, "Status", ""), '(') ?: "(") + 1, NULL, 10);
        bool is_up = jstr_is(container, "State", "running") ||
                     (jstr_is(container, "State", "restarting") && status == EX_TEMPFAIL);
        if (!is_up)
            agent->tools_exit_status = status;
        if (!agent->tools_hash)
            agent->tools_hash = xstrdup(label_of(container, LABEL_SHAPE));
        up += is_up;
        well += is_up && text_is(agent->tools_hash, label_of(container, LABEL_SHAPE));
    }
    if (well == wanted)
        return;
    free(MOVE(agent->tools_hash));
    if (up < wanted && agent->tools_exit_status == NOT_KNOWN)
        agent->tools_exit_status = 0; /* one has been removed */
}

static void read_agent(LiveAgent *agent, const json_t *survey, const json_t *detail, const json_t *memory) {
    const json_t *state = jget(detail, "State");
    if (jbool(state, "Restarting"))
        agent->state = AGENT_RESTARTING;
    else if (jbool(state, "Running"))
        agent->state = AGENT_RUNNING;
    agent->is_entry = network_front_door(detail);
    agent->pid = jint(state, "Pid");
    agent->container = xstrdup(jstr_or(detail, "Name", "/") + 1);
    read_tool_hosts(agent, survey, detail);
    agent->shape_hash = xstrdup(label_of(jget(detail, "Config"), LABEL_SHAPE));
    agent->started_ms = engine_time_ns(jstr_or(state, "StartedAt", "")) / 1000000;
    agent->restarts = jint(detail, "RestartCount");
    if (agent->state != AGENT_RUNNING)
        agent->exit_status = jint_or(state, "ExitCode", NOT_KNOWN);
    if (json_is_integer(memory))
        agent->memory_bytes = json_integer_value(memory);
}

static Op *fill_live_swarm(void *self) {
    Inspection *inspection = self;
    LiveSwarm *live = inspection->live;
    AUTO_LIVE_SWARMS found = {0};
    add_swarms(&found, inspection->survey);
    if (found.count)
        live_identify(live, IDENTITY_OF(found.items));
    live->network = name_of_network(inspection->swarm);
    EACH_ITEM(inspection->details, detail) {
        const char *name = label_of(jget(detail, "Config"), LABEL_AGENT);
        if (!name)
            continue; /* removed since it was listed */
        LiveAgent *agent = live_add_agent(live, name);
        read_agent(agent, inspection->survey, detail,
                   json_array_get(inspection->sequence.last, detail_index));
        agent->out_of_memory_ms = last_kill_ms(inspection, detail);
        const json_t *binding = network_front_door(detail);
        if (binding) {
            free(live->url);
            live->url =
                runtime_url(jstr(binding, "HostIp"), (int)strtol(jstr_or(binding, "HostPort", ""), NULL, 10));
        }
    }
    return NULL;
}

Op *docker_inspect_start(const char *swarm, bool measure, LiveSwarm *live, Then then) {
    static Step *const steps[] = {take_survey,    inspect_agents,  ask_for_kills,
                                  measure_agents, fill_live_swarm, NULL};
    Inspection *inspection = sequence_new(sizeof *inspection, inspection_clear, then);
    inspection->swarm = swarm;
    inspection->measure = measure;
    inspection->live = live;
    return sequence_run(inspection, steps);
}
