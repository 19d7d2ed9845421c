-- Everyone who has ever joined. They are a member while they are paired on the `web` account.
CREATE TABLE members (
    name TEXT PRIMARY KEY,             -- their user id there
    password TEXT NOT NULL,            -- argon2, or '' once they are removed
    joined_at DOUBLE PRECISION NOT NULL
);

CREATE TABLE invitations (
    name TEXT PRIMARY KEY,
    digest TEXT NOT NULL UNIQUE,
    expires_at DOUBLE PRECISION NOT NULL
);

-- Browsers that are signed in, and members' API tokens.
CREATE TABLE sign_ins (
    id TEXT PRIMARY KEY,
    user_id TEXT NOT NULL,
    kind TEXT NOT NULL,
    label TEXT NOT NULL,
    host TEXT NOT NULL,                -- the name that the browser called us by
    created_at DOUBLE PRECISION NOT NULL,
    unlocked_until DOUBLE PRECISION NOT NULL,
    expires_at DOUBLE PRECISION,
    digest TEXT NOT NULL UNIQUE
);

CREATE TABLE admin_password (
    id INTEGER PRIMARY KEY CHECK (id = 1),
    password TEXT NOT NULL             -- argon2
);

CREATE TABLE audit_log (
    id BIGSERIAL PRIMARY KEY,
    at DOUBLE PRECISION NOT NULL,
    who TEXT NOT NULL,
    address TEXT NOT NULL,
    action TEXT NOT NULL,
    outcome TEXT NOT NULL
);
CREATE INDEX audit_log_by_time ON audit_log (at);

-- Each person has a browser chat of their own, and one more for each creature that they choose.
ALTER TABLE browser_messages ADD COLUMN chat TEXT NOT NULL DEFAULT 'operator';
CREATE INDEX browser_messages_by_chat ON browser_messages (chat, thread, number);

CREATE TABLE browser_uploads (
    message TEXT NOT NULL REFERENCES browser_messages (id) ON DELETE CASCADE,
    number INTEGER NOT NULL,
    content TEXT NOT NULL,             -- base64
    PRIMARY KEY (message, number)
);
