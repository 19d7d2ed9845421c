-- The turns that ended in each quarter of an hour, which fits every time zone's days.
-- It names no one, and outlives sessions.
CREATE TABLE turn_totals (
    since BIGINT PRIMARY KEY,
    turns BIGINT NOT NULL,
    failed BIGINT NOT NULL,
    timed BIGINT NOT NULL,             -- those that were done without waiting for a person
    seconds DOUBLE PRECISION NOT NULL, -- this and the next are of the timed ones
    slowest DOUBLE PRECISION NOT NULL,
    tokens BIGINT NOT NULL,
    usd DOUBLE PRECISION NOT NULL
);
