-- The journal's tables, other than those of runs (run_schema.sql). They are the same in formats 1 and 2.
-- The front door's tables are used only by a daemon that has no front store (front_schema.sql).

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
