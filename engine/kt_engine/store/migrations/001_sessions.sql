CREATE TABLE sessions (
    id TEXT PRIMARY KEY,
    creature TEXT NOT NULL,
    host TEXT NOT NULL,
    audience_kind TEXT NOT NULL,
    audience_id TEXT NOT NULL,
    parent TEXT REFERENCES sessions ON DELETE CASCADE,
    fork_position BIGINT,              -- a fork's log goes on from this position of its parent's
    model TEXT,                        -- chosen in place of the creature's own
    epoch BIGINT NOT NULL DEFAULT 0,   -- raised by each claim; only its holder writes the log
    head BIGINT NOT NULL DEFAULT 0,    -- the position of the last event
    turn_principal TEXT,               -- set while a turn is running or suspended
    wake_at DOUBLE PRECISION,          -- a suspended turn's deadline
    created_at DOUBLE PRECISION NOT NULL,
    updated_at DOUBLE PRECISION NOT NULL
);
CREATE INDEX sessions_by_audience ON sessions (audience_id);
CREATE INDEX sessions_by_parent ON sessions (parent) WHERE parent IS NOT NULL;
CREATE INDEX sessions_mid_turn ON sessions (host) WHERE turn_principal IS NOT NULL;

-- These outlive sessions, so that a redelivery is known after /new or a deletion.
CREATE TABLE input_keys (
    source TEXT NOT NULL,
    creature TEXT NOT NULL,
    accepted_at DOUBLE PRECISION NOT NULL,
    PRIMARY KEY (source, creature)
);

-- A row leaves in the transaction that logs what became of it.
CREATE TABLE inbox (
    id BIGSERIAL PRIMARY KEY,
    session TEXT NOT NULL REFERENCES sessions ON DELETE CASCADE,
    kind TEXT NOT NULL,
    version INTEGER NOT NULL,
    body TEXT NOT NULL,
    accepted_at DOUBLE PRECISION NOT NULL
);
CREATE INDEX inbox_by_session ON inbox (session);

CREATE TABLE events (
    id BIGSERIAL PRIMARY KEY,
    session TEXT NOT NULL REFERENCES sessions ON DELETE CASCADE,
    position BIGINT NOT NULL,
    kind TEXT NOT NULL,
    version INTEGER NOT NULL,
    body TEXT NOT NULL,
    at DOUBLE PRECISION NOT NULL,
    UNIQUE (session, position)
);

CREATE TABLE contexts (
    hash TEXT PRIMARY KEY,
    body TEXT NOT NULL
);

-- A row leaves once it is delivered.
CREATE TABLE outbox (
    id BIGSERIAL PRIMARY KEY,
    outlet TEXT NOT NULL,
    target TEXT NOT NULL,
    session TEXT REFERENCES sessions ON DELETE CASCADE,
    state TEXT NOT NULL,               -- draft | pending | failed | expired
    body TEXT NOT NULL,
    reason TEXT NOT NULL DEFAULT '',
    queued_at DOUBLE PRECISION NOT NULL
);
CREATE INDEX outbox_by_address ON outbox (state, outlet, target);
CREATE INDEX outbox_by_session ON outbox (session);
