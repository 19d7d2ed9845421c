-- In a cluster: who does each duty that only one node may. The times are the database's own.
CREATE TABLE leases (
    name TEXT PRIMARY KEY,
    node TEXT NOT NULL,
    url TEXT NOT NULL,
    epoch BIGINT NOT NULL,             -- raised by each new holder
    expires_at DOUBLE PRECISION NOT NULL,
    last_contact DOUBLE PRECISION,     -- for an account, with its platform
    UNIQUE (name, epoch)               -- which makes the epoch a key, for locks
);
