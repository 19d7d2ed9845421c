-- One for each event that has something to find.
CREATE TABLE passages (
    id BIGSERIAL PRIMARY KEY REFERENCES events ON DELETE CASCADE,
    session TEXT NOT NULL,
    position BIGINT NOT NULL,
    audience TEXT NOT NULL,            -- as the index has it, which outlasts the session's row
    undoable INTEGER NOT NULL,
    size INTEGER NOT NULL,
    terms TEXT NOT NULL                -- its words, folded, with a space on each side
);

-- The stretches of a log that were undone, or merged from a fork into its parent.
CREATE TABLE stretches (
    session TEXT NOT NULL REFERENCES sessions ON DELETE CASCADE,
    fate TEXT NOT NULL,                -- undone | merged
    last_position BIGINT NOT NULL,
    first_position BIGINT NOT NULL,
    PRIMARY KEY (session, fate, last_position)
);

-- Events up to this id were written before there was an index. The row leaves when they are in it.
CREATE TABLE index_backlog (newest BIGINT NOT NULL);
INSERT INTO index_backlog SELECT id FROM events ORDER BY id DESC LIMIT 1;

CREATE TABLE vectors (
    passage BIGINT NOT NULL REFERENCES passages ON DELETE CASCADE,
    model TEXT NOT NULL,
    pieces BYTEA NOT NULL,             -- a unit vector of 16-bit floats for each piece of the text
    PRIMARY KEY (passage, model)
);

CREATE TABLE notes (
    audience_kind TEXT NOT NULL,
    audience_id TEXT NOT NULL,
    creature TEXT NOT NULL,
    key TEXT NOT NULL,
    text TEXT NOT NULL,
    updated_at DOUBLE PRECISION NOT NULL,
    PRIMARY KEY (audience_kind, audience_id, creature, key)
);
