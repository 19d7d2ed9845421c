-- Why a running gateway has kept its old config. A cluster's nodes may each have a reason.
CREATE TABLE refused_configs (
    reason TEXT NOT NULL,
    at DOUBLE PRECISION NOT NULL
);

-- 0 while all of it was spent by people who are exempt from its caps.
ALTER TABLE spending ADD COLUMN capped INTEGER NOT NULL DEFAULT 1;
CREATE INDEX spending_by_scope ON spending (scope, day);

-- Who has spoken in each session. The names last as long as the session does.
CREATE TABLE speakers (
    session TEXT NOT NULL REFERENCES sessions ON DELETE CASCADE,
    person TEXT NOT NULL,
    name TEXT NOT NULL,
    room_name TEXT NOT NULL,
    at DOUBLE PRECISION NOT NULL,
    PRIMARY KEY (session, person)
);
CREATE INDEX speakers_by_person ON speakers (person);
