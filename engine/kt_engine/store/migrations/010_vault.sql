-- Encrypted values, such as the tokens that a person has for another service.
CREATE TABLE vault (
    owner TEXT NOT NULL,               -- a person, or a name of the host's own
    service TEXT NOT NULL,
    kind TEXT NOT NULL,
    name TEXT NOT NULL,
    retired_at DOUBLE PRECISION NOT NULL,  -- 0 while it is in use
    ciphertext TEXT NOT NULL,
    expires_at DOUBLE PRECISION,
    PRIMARY KEY (owner, service, kind, name, retired_at)
);
CREATE INDEX vault_by_kind ON vault (kind, name);
