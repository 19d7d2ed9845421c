-- What a conversation has not heard: the messages from a time on, up to and including one.
ALTER TABLE bindings ADD COLUMN missed_since DOUBLE PRECISION;
ALTER TABLE bindings ADD COLUMN missed_last TEXT;
-- Whom the creature has called in to help there, as JSON.
ALTER TABLE bindings ADD COLUMN called TEXT;

ALTER TABLE room_lines ADD COLUMN user_id TEXT NOT NULL DEFAULT '';
ALTER TABLE room_lines ADD COLUMN message TEXT NOT NULL DEFAULT '';
ALTER TABLE room_lines ADD COLUMN files TEXT NOT NULL DEFAULT '[]';
ALTER TABLE room_lines ADD COLUMN sent_at DOUBLE PRECISION;   -- by the platform's clock
ALTER TABLE room_lines ADD COLUMN expires_at DOUBLE PRECISION NOT NULL DEFAULT 0;
UPDATE room_lines SET expires_at = at + 3 * 86400;
DROP INDEX room_lines_by_age;
CREATE INDEX room_lines_by_expiry ON room_lines (expires_at);
