-- A turn reads the log from here: what lies before it has been summarised.
ALTER TABLE sessions ADD COLUMN floor_position BIGINT NOT NULL DEFAULT 0;
