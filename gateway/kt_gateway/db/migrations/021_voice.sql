-- What someone chose with `/voice`: 1 or 0. Until they choose, voice notes are answered aloud.
ALTER TABLE people ADD COLUMN voice BIGINT;
