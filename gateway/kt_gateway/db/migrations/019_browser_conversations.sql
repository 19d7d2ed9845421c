-- The conversation in which the browser chat shows a message. NULL until one has begun.
ALTER TABLE browser_messages ADD COLUMN session TEXT REFERENCES sessions ON DELETE CASCADE;
CREATE INDEX browser_messages_by_session ON browser_messages (session, chat, thread, number);
CREATE INDEX sent_parts_in_browser ON sent_parts (key) WHERE account = 'web';

-- Of those that are stored already, a reply belongs to the conversation that gave it,
UPDATE browser_messages SET session = (
    SELECT MAX(p.session) FROM sent_parts p JOIN session_origins o ON o.session = p.session
    WHERE p.account = 'web' AND p.key = browser_messages.id
    AND o.account = 'web' AND o.chat = browser_messages.chat AND o.thread = ''
) WHERE thread = '';

-- any other message to that of the next reply,
UPDATE browser_messages SET session = (
    SELECT later.session FROM browser_messages later
    WHERE later.chat = browser_messages.chat AND later.thread = ''
    AND later.number > browser_messages.number AND later.session IS NOT NULL
    ORDER BY later.number LIMIT 1
) WHERE thread = '' AND session IS NULL;

-- and a side thread to that of the message which it is under.
UPDATE browser_messages SET session = (
    SELECT root.session FROM browser_messages root WHERE root.id = browser_messages.thread
) WHERE thread <> '';
