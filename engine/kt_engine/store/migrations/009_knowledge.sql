-- The index of creatures' documents. All of it can be made again from the files and sites.
CREATE TABLE knowledge_sources (
    key TEXT PRIMARY KEY,              -- a hash of its path or URL
    checked_at DOUBLE PRECISION NOT NULL,
    due_at DOUBLE PRECISION NOT NULL,  -- when a site is next fetched
    problem TEXT NOT NULL,
    skipped TEXT NOT NULL              -- in words, the files that are not documents
);

CREATE TABLE knowledge_pages (
    id BIGINT PRIMARY KEY,             -- a hash of its source and location
    source TEXT NOT NULL REFERENCES knowledge_sources ON DELETE CASCADE,
    location TEXT NOT NULL,            -- a path within the source, or a URL
    stamp TEXT NOT NULL,               -- changes when the page may have
    digest TEXT NOT NULL,              -- changes when it has
    passages INTEGER NOT NULL,
    problem TEXT NOT NULL
);
CREATE INDEX knowledge_pages_by_source ON knowledge_pages (source, passages);

CREATE TABLE knowledge_passages (
    id BIGSERIAL PRIMARY KEY,          -- its page's id plus its number, so neighbours differ by 1
    page BIGINT NOT NULL REFERENCES knowledge_pages ON DELETE CASCADE,
    title TEXT NOT NULL,               -- the page's, and the headings above it
    anchor TEXT NOT NULL,
    text TEXT NOT NULL,
    terms TEXT NOT NULL                -- its stems and its source's key, with a space on each side
);
CREATE INDEX knowledge_passages_by_page ON knowledge_passages (page);

CREATE TABLE knowledge_vectors (
    passage BIGINT NOT NULL REFERENCES knowledge_passages ON DELETE CASCADE,
    model TEXT NOT NULL,
    vector BYTEA NOT NULL,             -- a unit vector of 16-bit floats
    PRIMARY KEY (passage, model)
);
