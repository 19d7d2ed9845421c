ALTER TABLE sessions ADD COLUMN held INTEGER NOT NULL DEFAULT 0;

-- A team that has no row here is as its recipe says.
CREATE TABLE teams (
    session TEXT PRIMARY KEY REFERENCES sessions ON DELETE CASCADE,
    version BIGINT NOT NULL,
    topology TEXT NOT NULL
);

CREATE TABLE channel_messages (
    id BIGSERIAL PRIMARY KEY,
    team TEXT NOT NULL REFERENCES sessions ON DELETE CASCADE,
    channel TEXT NOT NULL,             -- '' for a member's wired output
    sender TEXT NOT NULL,
    text TEXT NOT NULL,
    cause TEXT NOT NULL,               -- stands for the request that it came of
    hops INTEGER NOT NULL,
    at DOUBLE PRECISION NOT NULL
);
CREATE INDEX channel_messages_by_team ON channel_messages (team, cause, id);
