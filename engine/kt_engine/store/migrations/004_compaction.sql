-- A turn reads the log from here: what lies before it has been summarised.
ALTER TABLE sessions ADD COLUMN floor_position BIGINT NOT NULL DEFAULT 0;

CREATE INDEX sessions_by_age ON sessions (created_at, id) WHERE parent IS NULL;
CREATE INDEX sessions_by_creature ON sessions (creature, created_at, id) WHERE parent IS NULL;
