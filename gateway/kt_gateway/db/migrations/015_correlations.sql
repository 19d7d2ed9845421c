-- The session that a webhook's delivery goes on with, if it has one of these keys.
CREATE TABLE correlations (
    key TEXT PRIMARY KEY,              -- a hash of the webhook's name and a word of `correlate_by`
    session TEXT NOT NULL REFERENCES sessions ON DELETE CASCADE
);
CREATE INDEX correlations_by_session ON correlations (session);
