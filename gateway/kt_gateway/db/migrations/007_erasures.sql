-- An /erase, from its confirmation until the person is told that it is done.
CREATE TABLE erasures (
    id TEXT PRIMARY KEY,
    body TEXT NOT NULL,
    cleared INTEGER NOT NULL           -- 1: its rows are deleted, and its folders set aside
);

-- The sessions that there were when it was confirmed. Later ones stay.
CREATE TABLE erased_sessions (
    session TEXT NOT NULL REFERENCES sessions ON DELETE CASCADE,
    erasure TEXT NOT NULL,
    PRIMARY KEY (session, erasure)
);
