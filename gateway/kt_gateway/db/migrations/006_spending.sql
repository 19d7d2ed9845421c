-- What has been spent each day, in the gateway's time zone. It outlives sessions.
CREATE TABLE spending (
    scope TEXT NOT NULL,               -- as under `budgets`
    holder TEXT NOT NULL,
    day TEXT NOT NULL,                 -- 2027-03-01
    calls BIGINT NOT NULL,
    tokens BIGINT NOT NULL,
    usd DOUBLE PRECISION NOT NULL,
    PRIMARY KEY (scope, holder, day)
);
CREATE INDEX spending_by_day ON spending (day);
