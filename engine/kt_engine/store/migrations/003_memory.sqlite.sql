-- FTS5 writes a new segment at each commit that touches it. So passages go into it some dozens at
-- a time, up to this id, and a search reads the few that are newer from their table.
CREATE TABLE index_mark (newest INTEGER NOT NULL);
INSERT INTO index_mark SELECT COALESCE(MAX(id), 0) FROM events;

-- Beside its words, each passage is indexed under its audience and its session, so that a scoped
-- search skips other people's matches unread. No query can spell these: `_` is never in a term.
CREATE VIEW passage_tokens AS
SELECT id, terms || ' _' || hex(audience) || ' _' || hex(session) AS tokens FROM passages
WHERE id <= (SELECT newest FROM index_mark);

CREATE VIRTUAL TABLE passage_index USING fts5(
    tokens, content = passage_tokens, content_rowid = id, columnsize = 0,
    tokenize = "ascii tokenchars '_'"
);

CREATE TRIGGER passage_added AFTER INSERT ON passages BEGIN
    INSERT INTO passage_index (rowid, tokens) SELECT * FROM passage_tokens WHERE id = new.id;
    UPDATE index_mark SET newest = new.id WHERE newest + 256 < new.id;
END;

CREATE TRIGGER mark_moved AFTER UPDATE ON index_mark BEGIN
    INSERT INTO passage_index (rowid, tokens) SELECT * FROM passage_tokens WHERE id > old.newest;
END;

CREATE TRIGGER passage_deleted BEFORE DELETE ON passages BEGIN
    INSERT INTO passage_index (passage_index, rowid, tokens)
    SELECT 'delete', * FROM passage_tokens WHERE id = old.id;
END;

CREATE TRIGGER audience_merged AFTER UPDATE OF audience_kind, audience_id ON sessions BEGIN
    INSERT INTO passage_index (passage_index, rowid, tokens)
    SELECT 'delete', * FROM passage_tokens
    WHERE id IN (SELECT id FROM events WHERE session = new.id);

    UPDATE passages SET audience = new.audience_kind || ':' || new.audience_id
    WHERE id IN (SELECT id FROM events WHERE session = new.id);

    INSERT INTO passage_index (rowid, tokens)
    SELECT * FROM passage_tokens WHERE id IN (SELECT id FROM events WHERE session = new.id);
END;
