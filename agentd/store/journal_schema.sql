-- Format 1. `records` is the state; `runs` indexes it, and the other tables hold what outlives a run.
-- The front door's tables are used only by a daemon that has no front store (front_schema.sql).

CREATE TABLE runs (
    number INTEGER PRIMARY KEY,
    trace_id TEXT NOT NULL,
    root_trace_id TEXT NOT NULL,
    caller TEXT NOT NULL,
    thread_id TEXT, -- NULL where it is the trace id, as in a thread's first run, which spares an index entry
    idempotency_key TEXT,
    settings TEXT NOT NULL,
    status TEXT, -- these three once it has ended
    ended_record INTEGER,
    ended_ms INTEGER,
    unsettled INTEGER -- 1 until it has ended and no child is left to follow or cancel
);
CREATE UNIQUE INDEX runs_by_trace ON runs (trace_id);
CREATE INDEX runs_by_thread ON runs (thread_id) WHERE thread_id IS NOT NULL;
CREATE INDEX runs_by_key ON runs (idempotency_key) WHERE idempotency_key IS NOT NULL;
CREATE INDEX runs_unsettled ON runs (unsettled) WHERE unsettled IS NOT NULL;

-- id is the run's number << 32 | the record's index in the run.
CREATE TABLE records (id INTEGER PRIMARY KEY, body TEXT NOT NULL);

-- The prompt and limits that a run began with, which hold no key.
CREATE TABLE settings (hash TEXT PRIMARY KEY, body TEXT NOT NULL);

-- Background agents, by the thread that started them.
CREATE TABLE background (trace_id TEXT PRIMARY KEY, run INTEGER NOT NULL, thread TEXT NOT NULL, body TEXT NOT NULL);
CREATE INDEX background_by_thread ON background (thread);
CREATE INDEX background_by_run ON background (run);


-- Tools that a person has approved for the rest of a thread.
CREATE TABLE grants (scope TEXT, tool TEXT, run INTEGER NOT NULL, PRIMARY KEY (scope, tool)) WITHOUT ROWID;
CREATE INDEX grants_by_run ON grants (run);

-- Dollars by UTC day since 1970.
CREATE TABLE spending (day INTEGER PRIMARY KEY, usd REAL NOT NULL);

-- Todo lists and memories.
CREATE TABLE items (store TEXT NOT NULL, id TEXT NOT NULL, number INTEGER, body TEXT NOT NULL, UNIQUE (store, id));
CREATE INDEX items_by_number ON items (store, number);

-- A thread's runs are removed together, so what belongs to the thread goes with any of them.
CREATE TRIGGER run_removed AFTER DELETE ON runs BEGIN
    DELETE FROM records WHERE id BETWEEN old.number << 32 AND (old.number << 32) + 0xffffffff;
    DELETE FROM background WHERE run = old.number;
    DELETE FROM grants WHERE run = old.number;
    DELETE FROM items WHERE store = 'own:todo:' || old.caller || char(10) || coalesce(old.thread_id, old.trace_id);
END;

-- `last` is the last tick that ran, or when the schedule began, in Unix seconds.
CREATE TABLE schedules (id TEXT PRIMARY KEY, body TEXT NOT NULL, last INTEGER NOT NULL);

-- One row. `running` is still 1 at start after a crash.
CREATE TABLE daemon (running INTEGER NOT NULL);
INSERT INTO daemon VALUES (0);

-- Accounts, at the front door. A token is kept only as its hash.
CREATE TABLE users (name TEXT NOT NULL UNIQUE, body TEXT NOT NULL);

-- The audit trail is this table and run_starts. An id starts with its time.
CREATE TABLE audit (
    id TEXT PRIMARY KEY,
    who TEXT NOT NULL,
    action TEXT NOT NULL,
    agent TEXT,
    target TEXT,
    detail TEXT,
    count INTEGER NOT NULL
) WITHOUT ROWID;
CREATE VIEW run_starts AS
SELECT trace_id AS id, caller AS who, 'run.start' AS action, NULL AS agent, trace_id AS target,
    (SELECT '{"yolo":true}' FROM records WHERE id = number << 32 AND body ->> 'yolo') AS detail, 1 AS count
FROM runs WHERE root_trace_id = trace_id;
CREATE TRIGGER run_start_kept BEFORE DELETE ON runs BEGIN
    INSERT OR IGNORE INTO audit SELECT * FROM run_starts WHERE id = old.trace_id;
END;

-- At the front door: the Tasks created on the running swarm, and every Task run.
CREATE TABLE tasks (name TEXT PRIMARY KEY, task TEXT NOT NULL);
CREATE TABLE task_runs (
    number INTEGER PRIMARY KEY,
    id TEXT NOT NULL UNIQUE,
    task TEXT NOT NULL,
    agent TEXT NOT NULL,
    caller TEXT NOT NULL,
    key TEXT UNIQUE,
    status TEXT, -- once it has ended
    settled INTEGER, -- when it had ended and passed its chain on
    sheet TEXT NOT NULL,
    definition TEXT NOT NULL
);
CREATE INDEX task_runs_by_task ON task_runs (task);
CREATE INDEX task_runs_by_age ON task_runs (settled);

-- At a Task's agent: its work, and its log in pieces, each up to the byte `until`.
CREATE TABLE task_work (id TEXT PRIMARY KEY, ended INTEGER, sheet TEXT NOT NULL, definition TEXT NOT NULL);
CREATE TABLE task_log (id TEXT NOT NULL, until INTEGER NOT NULL, text TEXT NOT NULL, PRIMARY KEY (id, until));

-- The dashboard's sessions, at the front door: the hash of a session's token, and of the token that it stands for.
CREATE TABLE sessions (
    hash TEXT PRIMARY KEY,
    credential TEXT NOT NULL,
    expires_ms INTEGER NOT NULL,
    listener TEXT NOT NULL -- the socket that it was opened on
) WITHOUT ROWID;

-- At most one row: the model that an administrator chose over the file's, or NULL.
CREATE TABLE chosen_model (id INTEGER PRIMARY KEY, body TEXT);
