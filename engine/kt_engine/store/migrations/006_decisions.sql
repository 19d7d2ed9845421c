-- An approval's row stays until its deadline, so that a second approver hears what was decided.
ALTER TABLE waits ADD COLUMN answer TEXT;
ALTER TABLE waits ADD COLUMN answered_by TEXT;
