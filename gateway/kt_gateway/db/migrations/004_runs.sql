-- The ledger of what schedules, webhooks and API callers have asked for.
CREATE TABLE runs (
    number BIGSERIAL PRIMARY KEY,
    id TEXT NOT NULL UNIQUE,
    source TEXT NOT NULL,              -- the principal
    key TEXT,                          -- what a repeat is known by
    pool TEXT NOT NULL,                -- the runs that share a limit on how many go at once
    session TEXT REFERENCES sessions ON DELETE CASCADE,
    outlet TEXT NOT NULL DEFAULT '',   -- its first chat, where it can be stopped
    target TEXT NOT NULL DEFAULT '',
    payer TEXT,
    status TEXT NOT NULL,
    task TEXT,                         -- the message for its session, while it is queued
    open_turns INTEGER NOT NULL DEFAULT 1,   -- more, as a team hands its work on
    timeout DOUBLE PRECISION NOT NULL DEFAULT 0,
    deadline DOUBLE PRECISION,         -- set while it is under way
    due_at DOUBLE PRECISION NOT NULL,
    finished_at DOUBLE PRECISION,
    reply TEXT NOT NULL DEFAULT '',
    error TEXT NOT NULL DEFAULT '',
    tokens BIGINT NOT NULL DEFAULT 0,
    usd DOUBLE PRECISION NOT NULL DEFAULT 0
);
CREATE INDEX runs_by_source ON runs (source, number);
CREATE INDEX runs_by_key ON runs (key) WHERE key IS NOT NULL;
CREATE INDEX runs_by_session ON runs (session, status);
CREATE INDEX runs_by_status ON runs (status, pool, number);
CREATE INDEX runs_by_deadline ON runs (deadline) WHERE deadline IS NOT NULL;

-- A first post, under which the later ones with its key go.
CREATE TABLE run_threads (
    key TEXT NOT NULL,
    outlet TEXT NOT NULL,
    target TEXT NOT NULL,
    message TEXT NOT NULL,
    chat TEXT NOT NULL,
    thread TEXT NOT NULL,              -- '' where none could be opened
    session TEXT NOT NULL REFERENCES sessions ON DELETE CASCADE,
    PRIMARY KEY (key, outlet, target)
);
CREATE INDEX run_threads_by_place ON run_threads (outlet, chat, thread);
CREATE INDEX run_threads_by_session ON run_threads (session);

-- The latest of what runs have posted in each place, for the conversations there to hear of.
CREATE TABLE posts (
    id BIGSERIAL PRIMARY KEY,
    account TEXT NOT NULL,
    chat TEXT NOT NULL,
    thread TEXT NOT NULL,
    session TEXT NOT NULL REFERENCES sessions ON DELETE CASCADE,
    author TEXT NOT NULL,
    text TEXT NOT NULL,
    at DOUBLE PRECISION NOT NULL
);
CREATE INDEX posts_by_place ON posts (account, chat, thread, id);
CREATE INDEX posts_by_session ON posts (session);

ALTER TABLE bindings ADD COLUMN last_post BIGINT NOT NULL DEFAULT 0;
ALTER TABLE people ADD COLUMN timezone TEXT;
CREATE INDEX session_origins_by_place ON session_origins (account, chat, thread);
