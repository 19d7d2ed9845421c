-- The rooms in which a person has agreed to their own account on an MCP server being used.
CREATE TABLE consents (
    person TEXT NOT NULL,
    service TEXT NOT NULL,
    room TEXT NOT NULL,                -- the id of an audience
    PRIMARY KEY (person, service, room)
);
