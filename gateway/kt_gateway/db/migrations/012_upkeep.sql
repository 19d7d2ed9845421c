-- Every /erase that was ever confirmed, so that a restore knows which ones a backup has not had.
CREATE TABLE past_erasures (
    id TEXT PRIMARY KEY,
    body TEXT NOT NULL                 -- ids only
);

-- The platform of each account that has been served. It stays when the account leaves the config.
CREATE TABLE account_types (
    account TEXT NOT NULL,
    type TEXT NOT NULL,
    PRIMARY KEY (account, type)
);

CREATE TABLE renames (
    number BIGSERIAL PRIMARY KEY,
    kind TEXT NOT NULL,                -- creature | account
    old_name TEXT NOT NULL,
    new_name TEXT NOT NULL
);

-- The audiences' folders that a committed rename has yet to move.
CREATE TABLE folder_moves (
    source TEXT PRIMARY KEY,
    target TEXT NOT NULL
);

-- Where the data folder was when the stored paths were last brought up to date.
CREATE TABLE data_home (path TEXT PRIMARY KEY);
