-- 1 once the operator has erased the data of someone who was removed. Their name stays taken.
ALTER TABLE members ADD COLUMN erased INTEGER NOT NULL DEFAULT 0;
