-- The calls that are waiting for a person, so that an answer can find its session.
CREATE TABLE waits (
    ticket TEXT PRIMARY KEY,
    session TEXT NOT NULL REFERENCES sessions ON DELETE CASCADE,
    principal TEXT NOT NULL,
    outlet TEXT NOT NULL,              -- the turn's address, or '' and ''
    target TEXT NOT NULL,
    action TEXT,                       -- set for an approval, NULL for a question
    grantable INTEGER NOT NULL,
    deadline DOUBLE PRECISION NOT NULL
);
CREATE INDEX waits_by_session ON waits (session);

CREATE TABLE grants (
    audience_kind TEXT NOT NULL,
    audience_id TEXT NOT NULL,
    creature TEXT NOT NULL,
    action TEXT NOT NULL,
    granted_by TEXT NOT NULL,          -- a principal, and their name
    granter_name TEXT NOT NULL,
    expires_at DOUBLE PRECISION NOT NULL,
    PRIMARY KEY (audience_kind, audience_id, creature, action)
);

CREATE TABLE scratchpad (
    session TEXT NOT NULL REFERENCES sessions ON DELETE CASCADE,
    key TEXT NOT NULL,
    value TEXT NOT NULL,
    PRIMARY KEY (session, key)
);
