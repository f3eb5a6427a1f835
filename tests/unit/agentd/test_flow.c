/* Flow against simulated providers, on a clock of the test's own. */
#include "agentd/model/flow.h"
#include "tests/unit/unit.h"

enum { START_MS = 1000000, RETRY_MS = 500, REFUSAL_MS = 60 };

typedef struct {
    const char *name;
    size_t calls;
    uint64_t answer_ms; /* until a reply begins */
    double rate, burst; /* a token bucket; or, with `window_ms`, `burst` requests in each window */
    uint64_t window_ms;
    bool names_wait;
    uint64_t outage_ms;   /* it fails everything at first */
    size_t fault_percent; /* and some at random */
    bool faults_are_throttles;
    double most_requests;  /* for each answer */
    uint64_t most_seconds; /* until all are answered */
} Provider;

typedef struct {
    enum { QUEUED, SENT, DONE } state;
    uint64_t due_ms, request;
    bool is_refused, is_failing;
    FlowFault fault;
} Call;

typedef struct {
    const Provider *provider;
    double tokens;
    uint64_t seed;
} Server;

static void refill(Server *server, uint64_t elapsed_ms) {
    const Provider *provider = server->provider;
    if (!provider->window_ms)
        server->tokens = MIN(server->tokens + provider->rate / 1000, provider->burst);
    else if (elapsed_ms % provider->window_ms == 0)
        server->tokens = provider->burst;
}

static bool refuses(Server *server, uint64_t elapsed_ms, FlowFault *fault) {
    const Provider *provider = server->provider;
    *fault = (FlowFault){.is_throttle = provider->faults_are_throttles, .asked_ms = -1};
    if (elapsed_ms < provider->outage_ms || random_below(&server->seed, 100) < provider->fault_percent)
        return true;
    if (!provider->burst || server->tokens >= 1) {
        server->tokens--;
        return false;
    }
    uint64_t wait_ms = provider->window_ms ? provider->window_ms - elapsed_ms % provider->window_ms
                                           : (uint64_t)((1 - server->tokens) / provider->rate * 1000);
    *fault = (FlowFault){.is_throttle = true,
                         .asked_ms = provider->names_wait ? (int64_t)(wait_ms / 1000 + 1) * 1000 : -1};
    return true;
}

/* Returns the requests for each answer. */
static double serve_all(const Provider *provider, uint64_t *seconds) {
    Server server = {provider, provider->burst, .seed = 7};
    Call *calls = xalloc(provider->calls * sizeof *calls);
    Flow flow = {0};
    unsigned failing = 0;
    size_t done = 0, first = 0, end = 0; /* those before `first` are done, and those from `end` on untried */
    uint64_t now = START_MS;
    for (; done < provider->calls && now - START_MS < 3600000; now++) {
        refill(&server, now - START_MS);
        while (calls[first].state == DONE)
            first++;
        for (size_t i = first; i <= end && i < provider->calls; i++) {
            Call *call = &calls[i];
            if (call->state == DONE || call->due_ms > now)
                continue;
            if (call->state == SENT && call->is_refused) {
                call->fault.is_repeat = call->is_failing;
                call->fault.failing_calls = failing += !call->is_failing;
                flow_failed(&flow, call->request, &call->fault, now);
                *call =
                    (Call){.due_ms = now + (uint64_t)MAX(call->fault.asked_ms, RETRY_MS), .is_failing = true};
            } else if (call->state == SENT) {
                flow_answered(&flow, call->request);
                failing -= call->is_failing;
                call->state = DONE;
                done++;
            } else if (flow_ready_ms(&flow) <= now) {
                call->state = SENT;
                call->request = flow_send(&flow, now);
                call->is_refused = refuses(&server, now - START_MS, &call->fault);
                call->due_ms = now + (call->is_refused ? REFUSAL_MS : provider->answer_ms);
                end = MAX(end, i + 1);
            }
        }
    }
    free(calls);
    assert_int_equal(done, provider->calls);
    assert_int_equal(flow.unanswered, 0);
    *seconds = (now - START_MS) / 1000;
    return (double)flow.sent / (double)provider->calls;
}

static const Provider providers[] = {
    {"no limit", 1000, 800, .most_requests = 1, .most_seconds = 3},
    {"20 a second", 300, 70, 20, 20, .most_requests = 1.4, .most_seconds = 22},
    {"20 a second, with a slow model", 300, 2000, 20, 20, .most_requests = 1.4, .most_seconds = 25},
    {"20 a second, and Retry-After", 300, 70, 20, 20, .names_wait = true, .most_requests = 1.4,
     .most_seconds = 22},
    {"20 a second, with no burst", 300, 70, 20, 1.5, .most_requests = 1.4, .most_seconds = 30},
    {"20 in each second", 300, 70, 0, 20, 1000, .most_requests = 1.45, .most_seconds = 25},
    {"20 in each second, and Retry-After", 300, 70, 0, 20, 1000, true, .most_requests = 1.45,
     .most_seconds = 25},
    {"200 a second", 3000, 800, 200, 200, .most_requests = 1.2, .most_seconds = 25},
    {"500 a minute", 1000, 800, 500.0 / 60, 500, .names_wait = true, .most_requests = 1.4,
     .most_seconds = 80},
    {"50 a minute", 200, 800, 50.0 / 60, 50, .names_wait = true, .most_requests = 1.7, .most_seconds = 240},
    {"10 in each minute", 60, 800, 0, 10, 60000, true, .most_requests = 2.2, .most_seconds = 420},
    {"an outage of 3.5 s", 300, 800, .outage_ms = 3500, .most_requests = 1.25, .most_seconds = 18},
    {"an outage of 2 minutes", 300, 800, .outage_ms = 120000, .most_requests = 1.3, .most_seconds = 140},
    {"3.5 s of throttling", 300, 800, .outage_ms = 3500, .faults_are_throttles = true, .most_requests = 1.2,
     .most_seconds = 25},
    {"random faults", 1000, 800, .fault_percent = 20, .most_requests = 1.35, .most_seconds = 20},
    {"random throttling", 300, 800, .fault_percent = 10, .faults_are_throttles = true, .most_requests = 1.2,
     .most_seconds = 55},
};

static void every_call_is_answered_with_few_requests_and_little_delay(void **state) {
    for (const Provider *provider = providers; provider < providers + COUNT(providers); provider++) {
        uint64_t seconds;
        double requests = serve_all(provider, &seconds);
        if (requests > provider->most_requests || seconds > provider->most_seconds)
            fail_msg("%s: %.2f requests for each answer, in %d s", provider->name, requests, (int)seconds);
    }
}

static void a_silent_server_soon_gets_all_of_a_burst(void **state) {
    Flow flow = {.is_near = true};
    uint64_t now = START_MS;
    for (int i = 0; i < 3200; i++)
        flow_send(&flow, now = MAX(flow_ready_ms(&flow), now));
    assert_int_equal(now - START_MS, 600);
}

static void a_trickle_of_answers_does_not_hold_back_a_burst(void **state) {
    Flow flow = {0};
    uint64_t now = START_MS, answered = 0;
    for (; flow.sent < 1000; now++) {
        if (now % 100 == 99)
            flow_answered(&flow, ++answered);
        while (flow_ready_ms(&flow) <= now)
            flow_send(&flow, now);
    }
    assert_in_range(now - START_MS, 0, 1501);
}

static void one_or_two_failing_calls_hold_up_no_other(void **state) {
    Flow flow = {0};
    for (int i = 0; i < 100; i++) {
        FlowFault fault = {.is_throttle = i % 2, .asked_ms = 30000, .failing_calls = 2};
        flow_failed(&flow, flow_send(&flow, START_MS), &fault, START_MS);
        assert_true(flow_ready_ms(&flow) <= START_MS);
    }
}

static void one_call_that_is_always_throttled_does_not_lower_the_pace(void **state) {
    Flow flow = {.rate = 10, .throttled_ms = START_MS};
    FlowFault fault = {.is_throttle = true, .asked_ms = -1, .failing_calls = 1, .is_repeat = true};
    for (uint64_t now = START_MS; now < START_MS + 30000; now += 1000)
        flow_failed(&flow, flow_send(&flow, now), &fault, now);
    assert_true(flow.rate == 10);
}

static void no_probe_goes_before_the_time_that_the_provider_names(void **state) {
    Flow flow = {0};
    FlowFault fault = {.is_throttle = true, .asked_ms = 30000, .failing_calls = 3};
    flow_failed(&flow, flow_send(&flow, START_MS), &fault, START_MS);
    flow_note_newcomer(&flow);
    assert_in_range(flow_ready_ms(&flow), START_MS + 30000, START_MS + 31000);
}

static void a_probe_that_hangs_is_followed_by_another(void **state) {
    Flow flow = {0};
    while (!flow.is_closed)
        flow_failed(&flow, flow_send(&flow, START_MS), &(FlowFault){.asked_ms = -1, .failing_calls = 3},
                    START_MS);
    for (int i = 0; i < 100; i++) {
        uint64_t now = flow_ready_ms(&flow);
        flow_send(&flow, now);
        assert_in_range(flow_ready_ms(&flow), now + 300, now + 10000);
    }
}

static void new_calls_probe_at_intervals_of_their_own(void **state) {
    Flow flow = {0};
    FlowFault fault = {.asked_ms = -1, .failing_calls = 3};
    uint64_t now = START_MS;
    for (int i = 0; i < 20; i++) {
        now = MAX(flow_ready_ms(&flow), now);
        flow_failed(&flow, flow_send(&flow, now), &fault, now);
    }
    flow_note_newcomer(&flow);
    assert_true(flow_ready_ms(&flow) <= now);
    flow_failed(&flow, flow_send(&flow, now), &fault, now);
    flow_note_newcomer(&flow);
    assert_true(flow_ready_ms(&flow) >= now + 6000);
}

static void a_pace_is_dropped_once_it_is_not_needed(void **state) {
    Flow flow = {0};
    flow_failed(&flow, flow_send(&flow, START_MS),
                &(FlowFault){.is_throttle = true, .asked_ms = -1, .failing_calls = 3}, START_MS);
    flow_answered(&flow, flow_send(&flow, START_MS + 5000));
    assert_true(flow_ready_ms(&flow) > START_MS + 5000);
    flow_answered(&flow, flow_send(&flow, START_MS + 70000));
    assert_true(flow_ready_ms(&flow) <= START_MS + 70000);
}

UNIT_MAIN(TEST(every_call_is_answered_with_few_requests_and_little_delay),
          TEST(a_silent_server_soon_gets_all_of_a_burst),
          TEST(a_trickle_of_answers_does_not_hold_back_a_burst),
          TEST(one_or_two_failing_calls_hold_up_no_other),
          TEST(one_call_that_is_always_throttled_does_not_lower_the_pace),
          TEST(no_probe_goes_before_the_time_that_the_provider_names),
          TEST(a_probe_that_hangs_is_followed_by_another), TEST(new_calls_probe_at_intervals_of_their_own),
          TEST(a_pace_is_dropped_once_it_is_not_needed))
