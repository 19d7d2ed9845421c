-- What the browser chat shows. Every other platform keeps its own history.

CREATE TABLE browser_messages (
    number BIGSERIAL PRIMARY KEY,
    id TEXT NOT NULL UNIQUE,
    thread TEXT NOT NULL,              -- the id of the message that it is under, or ''
    author TEXT NOT NULL,
    body TEXT NOT NULL                 -- JSON
);
CREATE INDEX browser_messages_by_thread ON browser_messages (thread, number);

CREATE TABLE browser_files (
    message TEXT PRIMARY KEY REFERENCES browser_messages (id) ON DELETE CASCADE,
    content TEXT NOT NULL              -- base64
);
