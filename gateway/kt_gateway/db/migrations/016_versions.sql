-- Each version of a creature that has been live.
CREATE TABLE creature_versions (
    creature TEXT NOT NULL,
    version TEXT NOT NULL,
    model TEXT NOT NULL,
    reference TEXT NOT NULL,           -- how the config named the creature
    texts TEXT NOT NULL,               -- its editable files, encrypted, since they may hold secrets
    live_at DOUBLE PRECISION NOT NULL, -- when it last went live
    PRIMARY KEY (creature, version)
);

-- The version that ended each turn, with what the turn took.
CREATE TABLE turn_versions (
    session TEXT NOT NULL REFERENCES sessions ON DELETE CASCADE,
    position BIGINT NOT NULL,          -- of the event that started the turn
    creature TEXT NOT NULL,            -- for a sub-agent or a member, the one that it belongs to
    version TEXT NOT NULL,
    counted INTEGER NOT NULL,          -- 0 for a child's turn, which adds to the cost alone
    failed INTEGER NOT NULL,
    timed INTEGER NOT NULL,            -- 1 if it was done without waiting for a person
    seconds DOUBLE PRECISION NOT NULL,
    tokens BIGINT NOT NULL,
    usd DOUBLE PRECISION NOT NULL,
    PRIMARY KEY (session, position)
);
CREATE INDEX turn_versions_by_version ON turn_versions (creature, version);

-- A creature's unpublished changes.
CREATE TABLE drafts (
    creature TEXT PRIMARY KEY,
    revision TEXT NOT NULL,            -- changes with the body, so that no save undoes another
    body TEXT NOT NULL                 -- encrypted
);
