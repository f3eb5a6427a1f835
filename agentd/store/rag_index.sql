BEGIN IMMEDIATE;
-- `stamp` changes with the file. `fault` says why it has no chunks.
CREATE TABLE IF NOT EXISTS documents (
    id INTEGER PRIMARY KEY,
    path TEXT NOT NULL UNIQUE,
    stamp TEXT NOT NULL,
    modified_ms INTEGER NOT NULL,
    fault TEXT
);
CREATE TABLE IF NOT EXISTS chunks (
    id INTEGER PRIMARY KEY,
    document INTEGER NOT NULL,
    hash TEXT, -- of the text, where the strategy embeds; where it is NULL, the chunk is in `words`
    text TEXT NOT NULL
);
CREATE INDEX IF NOT EXISTS chunks_by_document ON chunks (document);
CREATE INDEX IF NOT EXISTS chunks_by_hash ON chunks (hash) WHERE hash IS NOT NULL;

-- By a chunk's text, so that a changed document pays only for its changed chunks. A vector is floats.
CREATE TABLE IF NOT EXISTS vectors (hash TEXT NOT NULL UNIQUE, vector BLOB NOT NULL);
CREATE TABLE IF NOT EXISTS summaries (hash TEXT NOT NULL UNIQUE, summary TEXT NOT NULL);
CREATE VIRTUAL TABLE IF NOT EXISTS words USING fts5(
    text, content = '', tokenize = 'porter unicode61 remove_diacritics 2'
);

CREATE TRIGGER IF NOT EXISTS document_removed AFTER DELETE ON documents BEGIN
    INSERT INTO words (words, rowid, text)
    SELECT 'delete', id, spaced(text) FROM chunks WHERE document = old.id AND hash IS NULL;
    DELETE FROM chunks WHERE document = old.id;
END;
PRAGMA user_version = 1;
COMMIT;
