-- The browser chat's cursor is a position, which keeps its meaning when its message is deleted.
INSERT INTO cursors
SELECT account, 'position', '' || COALESCE(
    (SELECT number FROM browser_messages WHERE id = cursors.value),
    (SELECT MAX(number) FROM browser_messages),
    0
)
FROM cursors WHERE account = 'web' AND name = 'received';
