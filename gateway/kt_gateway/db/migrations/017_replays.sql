-- Real turns that are run again, against a changed creature or model.
CREATE TABLE replays (
    id TEXT PRIMARY KEY,
    creature TEXT NOT NULL,
    change TEXT NOT NULL,              -- as JSON: the folder, draft or model that is tried
    version TEXT NOT NULL,             -- of the changed creature, so that a resumed replay has the same
    runner TEXT NOT NULL,              -- who is to run it: `gateway`, a command's own token, or blank
    problem TEXT NOT NULL,             -- why it stopped early
    created_at DOUBLE PRECISION NOT NULL,
    updated_at DOUBLE PRECISION NOT NULL
);

CREATE TABLE replayed_turns (
    replay TEXT NOT NULL REFERENCES replays ON DELETE CASCADE,
    session TEXT NOT NULL REFERENCES sessions ON DELETE CASCADE,
    position BIGINT NOT NULL,          -- of the event that began the turn
    principal TEXT NOT NULL,           -- whose turn it was, for /erase
    tokens BIGINT NOT NULL,            -- an estimate
    usd DOUBLE PRECISION,              -- an estimate, if the model has a price
    comparison TEXT,                   -- as JSON, once it has been run
    PRIMARY KEY (replay, session, position)
);
CREATE INDEX replayed_turns_by_session ON replayed_turns (session);

-- The turns that the operator keeps as test cases.
CREATE TABLE marked_turns (
    session TEXT NOT NULL REFERENCES sessions ON DELETE CASCADE,
    position BIGINT NOT NULL,
    principal TEXT NOT NULL,
    marked_at DOUBLE PRECISION NOT NULL,
    PRIMARY KEY (session, position)
);
