-- What each file held when a session last read or wrote it, so that a stale write is refused.
CREATE TABLE file_versions (
    session TEXT NOT NULL REFERENCES sessions ON DELETE CASCADE,
    path TEXT NOT NULL,                -- relative, for a file in the workspace
    version TEXT NOT NULL,
    PRIMARY KEY (session, path)
);
