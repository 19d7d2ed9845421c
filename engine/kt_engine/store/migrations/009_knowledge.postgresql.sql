CREATE INDEX knowledge_index ON knowledge_passages
USING gin ((string_to_array(trim(terms), ' ')::varchar(64)[])) WITH (gin_pending_list_limit = 256);
