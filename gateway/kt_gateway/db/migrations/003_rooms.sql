CREATE TABLE side_threads (
    session TEXT PRIMARY KEY REFERENCES sessions ON DELETE CASCADE,
    account TEXT NOT NULL,
    chat TEXT NOT NULL,
    thread TEXT NOT NULL,              -- its own or, for a chain of replies, the one that it is in
    home_thread TEXT NOT NULL,
    asker TEXT NOT NULL
);
CREATE INDEX side_threads_by_place ON side_threads (account, chat, thread);

-- People's messages in a chain of replies. Ours are in sent_parts.
CREATE TABLE side_messages (
    account TEXT NOT NULL,
    chat TEXT NOT NULL,
    message TEXT NOT NULL,
    session TEXT NOT NULL REFERENCES sessions ON DELETE CASCADE,
    PRIMARY KEY (account, chat, message)
);
CREATE INDEX sent_parts_by_message ON sent_parts (account, chat, message);

-- The latest of what was said and what happened in each place where a creature listens.
CREATE TABLE room_lines (
    id BIGSERIAL PRIMARY KEY,
    outlet TEXT NOT NULL,
    target TEXT NOT NULL,
    kind TEXT NOT NULL,                -- person | creature | event
    author TEXT NOT NULL,
    text TEXT NOT NULL,
    session TEXT REFERENCES sessions ON DELETE CASCADE,   -- the one that has it in its log
    at DOUBLE PRECISION NOT NULL
);
CREATE INDEX room_lines_by_place ON room_lines (outlet, target);
CREATE INDEX room_lines_by_session ON room_lines (session);
CREATE INDEX room_lines_by_age ON room_lines (at);

CREATE TABLE perceptions (
    session TEXT PRIMARY KEY REFERENCES sessions ON DELETE CASCADE,
    last_line BIGINT NOT NULL,
    snapshot TEXT NOT NULL
);

CREATE TABLE ambient_turns (
    outlet TEXT NOT NULL,
    target TEXT NOT NULL,
    creature TEXT NOT NULL,
    at DOUBLE PRECISION NOT NULL
);
CREATE INDEX ambient_turns_by_creature ON ambient_turns (creature, outlet);

-- Where a creature has chosen to keep quiet until it is addressed.
CREATE TABLE departures (
    outlet TEXT NOT NULL,
    target TEXT NOT NULL,
    creature TEXT NOT NULL,
    PRIMARY KEY (outlet, target, creature)
);
