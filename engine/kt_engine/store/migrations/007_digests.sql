-- Rows that are delivered together, as one message, share a number: the id of the first of them.
ALTER TABLE outbox ADD COLUMN digest BIGINT;
