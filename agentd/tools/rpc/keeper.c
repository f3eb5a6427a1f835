#include "agentd/tools/rpc/keeper.h"

#include "lib/base/log.h"

typedef struct KeeperWaiter {
    Op op;
    LIST_ENTRY(KeeperWaiter) link;
} Waiter;

static void release_waiters(Keeper *keeper, const Error *err) {
    Waiter *waiter;
    LIST_FOREACH(waiter, &keeper->waiters, link)
        op_finish(&waiter->op, error_copy(err), NULL);
}

static void connect_now(void *user);

/* The tools of a server that worked stay on offer until a new start has failed. */
static void connection_ended(Error *err, json_t *result, void *user) {
    Keeper *keeper = user;
    AUTO(Error) why = error_wrap(err, "%s", keeper->label);
    keeper->connection = NULL;
    keeper->ready = false;
    if (keeper->closing) {
        release_waiters(keeper, why);
        op_finish(keeper->closing, NULL, NULL);
        return;
    }
    uint64_t since_ms = keeper->ready_since_ms;
    uint64_t pause_ms = reconnect_pause_ms(&keeper->retries, since_ms ? clock_monotonic_ms() - since_ms : 0);
    keeper->ready_since_ms = 0;
    log_warn(NULL, "%s (next try within %s)", why->message, duration_text(pause_ms).text);
    if (!since_ms) {
        release_waiters(keeper, why);
        toolset_fail(&keeper->toolset, MOVE(why));
    }
    timer_set(&keeper->retry, since_ms && !LIST_EMPTY(&keeper->waiters) ? 0 : pause_ms, connect_now, keeper);
}

static void connect_now(void *user) {
    Keeper *keeper = user;
    timer_clear(&keeper->retry);
    keeper->connect_start(keeper, (Then){NULL, connection_ended, keeper});
}

void keeper_open(Keeper *keeper, char *label, KeeperConnect *connect_start) {
    keeper->label = label;
    keeper->connect_start = connect_start;
    connect_now(keeper);
}

void keeper_starting(Keeper *keeper, Op *connection, uint64_t limit_ms) {
    keeper->connection = op_limit(
        connection, limit_ms, error_new(ERR_TIMEOUT, "not ready within %s", duration_text(limit_ms).text));
    keeper->ready = false;
}

void keeper_ready(Keeper *keeper, ToolList *tools) {
    op_limit(keeper->connection, 0, NULL);
    keeper->ready = true;
    keeper->ready_since_ms = keeper->ready_since_ms ?: clock_monotonic_ms();
    if (tools)
        toolset_offer(&keeper->toolset, tool_list_take(tools));
    release_waiters(keeper, NULL);
}

void *keeper_connection(const Keeper *keeper) {
    return keeper->connection && !op_stopped(keeper->connection) ? keeper->connection : NULL;
}

static void waiter_clear(void *self) {
    Waiter *waiter = self;
    LIST_REMOVE(waiter, link);
}

Op *keeper_wait_start(Keeper *keeper, Then then) {
    static const OpType type = {.size = sizeof(Waiter), .clear = waiter_clear};
    if (keeper->closing)
        return op_return(error_new(ERR_UNAVAILABLE, "%s is being stopped", keeper->label), NULL, then);
    if (keeper->ready && keeper_connection(keeper))
        return op_return(NULL, NULL, then);
    Waiter *waiter = op_new(&type, then);
    LIST_INSERT_HEAD(&keeper->waiters, waiter, link);
    if (!keeper->connection)
        connect_now(keeper);
    return &waiter->op;
}

typedef struct {
    Op op;
    Keeper *keeper;
} Closing;

static void closing_clear(void *self) {
    free(((Closing *)self)->keeper->label);
}

/* The connection points into the toolset, so closing cannot be cut short. */
static void closing_goes_on(void *self) {
}

Op *keeper_close_start(Toolset *toolset, Then then) {
    static const OpType type = {.size = sizeof(Closing), .clear = closing_clear, .cancel = closing_goes_on};
    Keeper *keeper = (Keeper *)toolset;
    Closing *closing = op_new(&type, then);
    closing->keeper = keeper;
    keeper->closing = &closing->op;
    timer_clear(&keeper->retry);
    if (keeper->connection) {
        op_cancel_with(keeper->connection, error_new(ERR_UNAVAILABLE, "stopped"));
    } else {
        AUTO(Error) why = error_new(ERR_UNAVAILABLE, "%s was stopped", keeper->label);
        release_waiters(keeper, why);
        op_finish(&closing->op, NULL, NULL);
    }
    return &closing->op;
}
