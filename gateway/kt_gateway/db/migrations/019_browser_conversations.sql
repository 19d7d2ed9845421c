-- The conversation in which the browser chat shows a message. NULL until one has begun.
ALTER TABLE browser_messages ADD COLUMN session TEXT REFERENCES sessions ON DELETE CASCADE;
CREATE INDEX browser_messages_by_session ON browser_messages (session, chat, thread, number);
CREATE INDEX sent_parts_in_browser ON sent_parts (key) WHERE account = 'web';

-- Of those that are stored already, a reply belongs to the conversation that gave it.
UPDATE browser_messages SET session = (
    SELECT MAX(p.session) FROM sent_parts p JOIN session_origins o ON o.session = p.session
    WHERE p.account = 'web' AND p.key = browser_messages.id
    AND o.account = 'web' AND o.chat = browser_messages.chat AND o.thread = ''
) WHERE thread = '';

-- A question that was asked aside belongs to the conversation that it branched off from.
UPDATE browser_messages SET session = (
    SELECT MAX(parent) FROM bindings b JOIN sessions ON sessions.id = b.session
    WHERE b.account = 'web' AND b.chat = browser_messages.chat AND b.thread = browser_messages.id
) WHERE thread = '' AND session IS NULL;

-- Any other message goes with the next of those,
UPDATE browser_messages SET session = (
    SELECT later.session FROM browser_messages later
    WHERE later.chat = browser_messages.chat AND later.thread = ''
    AND later.number > browser_messages.number AND later.session IS NOT NULL
    ORDER BY later.number LIMIT 1
) WHERE thread = '' AND session IS NULL;

-- and a side thread with the message that it is under.
UPDATE browser_messages SET session = (
    SELECT root.session FROM browser_messages root WHERE root.id = browser_messages.thread
) WHERE thread <> '';
