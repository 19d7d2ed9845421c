-- In keys, '' stands for no thread and for no member.

CREATE TABLE people (
    id TEXT PRIMARY KEY,
    merged_into TEXT REFERENCES people
);

CREATE TABLE platform_users (
    account TEXT NOT NULL,
    user_id TEXT NOT NULL,
    person TEXT NOT NULL REFERENCES people,
    PRIMARY KEY (account, user_id)
);

CREATE TABLE pairings (
    account TEXT NOT NULL,
    user_id TEXT NOT NULL,
    name TEXT NOT NULL,
    chat TEXT NOT NULL,
    code TEXT NOT NULL UNIQUE,
    expires_at DOUBLE PRECISION,       -- NULL once approved
    PRIMARY KEY (account, user_id)
);

CREATE TABLE link_codes (
    code TEXT PRIMARY KEY,
    person TEXT NOT NULL REFERENCES people,
    account TEXT NOT NULL,             -- who asked for it
    user_id TEXT NOT NULL,
    name TEXT NOT NULL,
    expires_at DOUBLE PRECISION NOT NULL
);

CREATE TABLE bindings (
    account TEXT NOT NULL,
    chat TEXT NOT NULL,
    thread TEXT NOT NULL,
    member TEXT NOT NULL,
    creature TEXT NOT NULL,
    session TEXT REFERENCES sessions ON DELETE SET NULL,   -- NULL: the next message begins one
    album TEXT,                        -- the latest, whose further parts carry no mention
    PRIMARY KEY (account, chat, thread, member, creature)
);
CREATE INDEX bindings_by_session ON bindings (session);

-- Where each session began.
CREATE TABLE session_origins (
    session TEXT PRIMARY KEY REFERENCES sessions ON DELETE CASCADE,
    account TEXT NOT NULL,
    chat TEXT NOT NULL,
    thread TEXT NOT NULL,
    member TEXT NOT NULL,
    person TEXT NOT NULL,
    title TEXT NOT NULL
);

CREATE TABLE pauses (
    account TEXT NOT NULL,
    chat TEXT NOT NULL,
    thread TEXT NOT NULL,
    paused INTEGER NOT NULL,           -- a thread with no row is as its chat is
    PRIMARY KEY (account, chat, thread)
);

-- Every other table knows a chat by its first id.
CREATE TABLE moved_chats (
    account TEXT NOT NULL,
    first_id TEXT NOT NULL,
    current_id TEXT NOT NULL,
    PRIMARY KEY (account, first_id)
);

CREATE TABLE cursors (
    account TEXT NOT NULL,
    name TEXT NOT NULL,
    value TEXT NOT NULL,
    PRIMARY KEY (account, name)
);

CREATE TABLE account_health (
    account TEXT PRIMARY KEY,
    state TEXT NOT NULL,
    detail TEXT NOT NULL,
    since DOUBLE PRECISION NOT NULL,
    failures INTEGER NOT NULL,
    retry_at DOUBLE PRECISION NOT NULL,
    paid_until DOUBLE PRECISION NOT NULL
);

-- Each platform message of an outbox row, from just before it is sent. It outlives that row.
CREATE TABLE sent_parts (
    outbox_id BIGINT NOT NULL,
    number INTEGER NOT NULL,           -- text from 0 up, files from -1 down
    account TEXT NOT NULL,
    chat TEXT NOT NULL,
    thread TEXT NOT NULL,
    session TEXT REFERENCES sessions ON DELETE CASCADE,
    key TEXT NOT NULL,
    tries INTEGER NOT NULL,
    marked_at DOUBLE PRECISION NOT NULL,
    text TEXT NOT NULL,                -- as JSON, and only until the message is known
    streaming INTEGER NOT NULL,
    message TEXT,                      -- NULL: it may or may not have arrived
    final INTEGER NOT NULL,
    PRIMARY KEY (outbox_id, number)
);
CREATE INDEX sent_parts_by_chat ON sent_parts (account, chat, marked_at);
CREATE INDEX sent_parts_by_session ON sent_parts (session);
