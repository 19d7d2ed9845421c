-- An entry must fit in a page, so long terms are cut short. A search checks the whole text too.
CREATE INDEX passage_index ON passages
USING gin ((string_to_array(trim(terms), ' ')::varchar(64)[])) WITH (gin_pending_list_limit = 256);

CREATE INDEX passages_by_session ON passages (session);
