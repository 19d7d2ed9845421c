-- Each process adds to rows of its own, so that the turns of a cluster do not queue for one row.
CREATE TABLE sharded_spending (
    scope TEXT NOT NULL,               -- as under `budgets`
    holder TEXT NOT NULL,
    day TEXT NOT NULL,                 -- 2027-03-01
    calls BIGINT NOT NULL,
    tokens BIGINT NOT NULL,
    usd DOUBLE PRECISION NOT NULL,
    capped INTEGER NOT NULL DEFAULT 1, -- 0 while only people who are exempt have spent it
    shard INTEGER NOT NULL DEFAULT 0,
    PRIMARY KEY (scope, holder, day, shard)
);
INSERT INTO sharded_spending SELECT *, 0 FROM spending;
DROP TABLE spending;
ALTER TABLE sharded_spending RENAME TO spending;
CREATE INDEX spending_by_day ON spending (day);
CREATE INDEX spending_by_scope ON spending (scope, day);

CREATE TABLE sharded_turn_totals (
    since BIGINT NOT NULL,
    turns BIGINT NOT NULL,
    failed BIGINT NOT NULL,
    timed BIGINT NOT NULL,             -- those that were done without waiting for a person
    seconds DOUBLE PRECISION NOT NULL, -- this and the next are of the timed ones
    slowest DOUBLE PRECISION NOT NULL,
    tokens BIGINT NOT NULL,
    usd DOUBLE PRECISION NOT NULL,
    shard INTEGER NOT NULL DEFAULT 0,
    PRIMARY KEY (since, shard)
);
INSERT INTO sharded_turn_totals SELECT *, 0 FROM turn_totals;
DROP TABLE turn_totals;
ALTER TABLE sharded_turn_totals RENAME TO turn_totals;
