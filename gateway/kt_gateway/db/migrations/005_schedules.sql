-- Of a schedule from the config, only its timing and state are here.
CREATE TABLE schedules (
    id TEXT PRIMARY KEY,
    creature TEXT NOT NULL,
    timing TEXT NOT NULL,
    next_at DOUBLE PRECISION,          -- NULL: nothing more is due
    paused TEXT NOT NULL,              -- why, or ''
    counted_from BIGINT NOT NULL,      -- failures count from the run after this number
    creator TEXT,                      -- this and the next two are for one made in a chat
    room TEXT,                         -- NULL for a private chat
    errand TEXT
);
CREATE INDEX schedules_by_due ON schedules (next_at) WHERE paused = '';
CREATE INDEX schedules_by_creator ON schedules (creator);
CREATE INDEX schedules_by_room ON schedules (room) WHERE room IS NOT NULL;
CREATE INDEX people_by_merged_into ON people (merged_into) WHERE merged_into IS NOT NULL;
