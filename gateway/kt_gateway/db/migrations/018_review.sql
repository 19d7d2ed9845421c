-- Where its session's log stood when it was said. 0: it is no reply that can be rated.
ALTER TABLE sent_parts ADD COLUMN position BIGINT NOT NULL DEFAULT 0;

-- Each thumb, up or down. One person may give a turn several, so count them with DISTINCT.
CREATE TABLE ratings (
    session TEXT NOT NULL REFERENCES sessions ON DELETE CASCADE,
    position BIGINT NOT NULL,          -- of the event that started the turn
    rater TEXT NOT NULL,               -- a principal's id
    rating INTEGER NOT NULL CHECK (rating IN (1, -1)),
    message TEXT NOT NULL,             -- what was reacted to, or '' for a button or the API
    asker TEXT NOT NULL,               -- whose turn it was, for /erase
    at DOUBLE PRECISION NOT NULL,
    reviewed INTEGER NOT NULL,
    PRIMARY KEY (session, position, rater, rating, message)
);

-- The other reasons for which a turn waits for review. A row leaves once it has been reviewed.
CREATE TABLE turn_flags (
    session TEXT NOT NULL REFERENCES sessions ON DELETE CASCADE,
    position BIGINT NOT NULL,
    reason TEXT NOT NULL,
    asker TEXT NOT NULL,
    at DOUBLE PRECISION NOT NULL,
    PRIMARY KEY (session, position, reason)
);

-- What the operator has written for a creature's knowledge. It refers to no turn and no person.
CREATE TABLE answers (
    id TEXT PRIMARY KEY,
    creature TEXT NOT NULL,
    question TEXT NOT NULL,
    text TEXT NOT NULL,
    at DOUBLE PRECISION NOT NULL
);
