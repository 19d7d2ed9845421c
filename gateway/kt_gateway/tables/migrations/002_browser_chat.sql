-- What the browser chat shows. Every other platform keeps its own history.

CREATE TABLE browser_messages (
    number BIGSERIAL PRIMARY KEY,
    id TEXT NOT NULL UNIQUE,
    body TEXT NOT NULL                 -- JSON
);

CREATE TABLE browser_files (
    message TEXT PRIMARY KEY REFERENCES browser_messages (id) ON DELETE CASCADE,
    content TEXT NOT NULL              -- base64
);
