-- A model that has lately failed. Its row leaves once it is back, and nothing waits for it.
CREATE TABLE outages (
    model TEXT PRIMARY KEY,
    since DOUBLE PRECISION NOT NULL,
    fault TEXT NOT NULL,
    cause TEXT NOT NULL,
    failed_at DOUBLE PRECISION NOT NULL,
    retry_at DOUBLE PRECISION          -- when it is next tried; NULL once it has answered again
);

-- The turns that wait for a model, until they end.
CREATE TABLE delayed_turns (
    session TEXT PRIMARY KEY REFERENCES sessions ON DELETE CASCADE,
    model TEXT NOT NULL,
    place TEXT NOT NULL,               -- a hash of the chat that a run posts in, or else ''
    is_run INTEGER NOT NULL,
    due_at DOUBLE PRECISION NOT NULL,
    release_at DOUBLE PRECISION        -- not before this; NULL once it has been released
);
CREATE INDEX delayed_turns_in_order ON delayed_turns (model, is_run, due_at);
CREATE INDEX delayed_turns_by_place ON delayed_turns (place, due_at);
