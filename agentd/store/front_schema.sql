-- Format 1 of the front door's store, which belongs to the swarm. The journal has tables of the same names and
-- columns, where a daemon without --front-state keeps these rows, so each statement works on either file.

-- A token is kept only as its hash.
CREATE TABLE users (name TEXT NOT NULL UNIQUE, body TEXT NOT NULL);

-- The dashboard's sessions: the hash of a session's token, and of the token that it stands for.
CREATE TABLE sessions (
    hash TEXT PRIMARY KEY,
    credential TEXT NOT NULL,
    expires_ms INTEGER NOT NULL,
    listener TEXT NOT NULL -- the socket that it was opened on
) WITHOUT ROWID;

-- The Tasks created on the running swarm, and every Task run.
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
    sheet TEXT NOT NULL, -- its state, which changes
    definition TEXT NOT NULL
);
CREATE INDEX task_runs_by_task ON task_runs (task);
CREATE INDEX task_runs_by_age ON task_runs (settled);

-- The todo lists and memories that agents share.
CREATE TABLE items (store TEXT NOT NULL, id TEXT NOT NULL, number INTEGER, body TEXT NOT NULL, UNIQUE (store, id));
CREATE INDEX items_by_number ON items (store, number);

-- The audit trail of every agent for as long as it was the first. An id starts with its time.
CREATE TABLE audit (
    id TEXT PRIMARY KEY,
    who TEXT NOT NULL,
    action TEXT NOT NULL,
    agent TEXT,
    target TEXT,
    detail TEXT,
    count INTEGER NOT NULL
) WITHOUT ROWID;

-- One row, once the store has been filled from that agent's journal.
CREATE TABLE origin (agent TEXT NOT NULL);
