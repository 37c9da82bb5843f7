CREATE TABLE sessions (
    session INTEGER PRIMARY KEY,
    sid TEXT NOT NULL,
    folder TEXT NOT NULL
);

CREATE TABLE events (
    session INTEGER NOT NULL REFERENCES sessions,
    position INTEGER NOT NULL,
    id TEXT NOT NULL,
    ts TEXT NOT NULL,
    type TEXT NOT NULL,
    writer TEXT NOT NULL,
    user_id TEXT,
    turn_id TEXT,
    corrected INTEGER NOT NULL,
    fields TEXT NOT NULL,
    altered INTEGER NOT NULL,
    PRIMARY KEY (session, position)
);

CREATE TABLE actions (
    session INTEGER NOT NULL,
    position INTEGER NOT NULL,
    kind TEXT NOT NULL,
    name TEXT NOT NULL,
    status TEXT,
    args_ran TEXT NOT NULL,
    PRIMARY KEY (session, position),
    FOREIGN KEY (session, position) REFERENCES events
);

CREATE TABLE verdicts (
    session INTEGER NOT NULL,
    position INTEGER NOT NULL,
    statement TEXT NOT NULL,
    relation TEXT,
    method TEXT NOT NULL,
    confidence REAL NOT NULL,
    basis TEXT,
    uncertain INTEGER NOT NULL,
    missing INTEGER NOT NULL,
    evidence TEXT NOT NULL,
    lead TEXT,
    lead_evidence TEXT,
    PRIMARY KEY (session, position),
    FOREIGN KEY (session, position) REFERENCES events
);

CREATE TABLE candidates (
    session INTEGER NOT NULL,
    position INTEGER NOT NULL,
    user_id TEXT NOT NULL,
    message_id TEXT NOT NULL,
    FOREIGN KEY (session, position) REFERENCES verdicts
);

CREATE TABLE markers (
    session INTEGER NOT NULL,
    position INTEGER NOT NULL,
    marker TEXT NOT NULL,
    FOREIGN KEY (session, position) REFERENCES verdicts
);

CREATE TABLE reviews (
    session INTEGER NOT NULL,
    position INTEGER NOT NULL,
    user_id TEXT NOT NULL,
    decision TEXT NOT NULL,
    review_id TEXT NOT NULL,
    FOREIGN KEY (session, position) REFERENCES verdicts
);

CREATE TABLE sources (
    session INTEGER NOT NULL,
    position INTEGER NOT NULL,
    path TEXT NOT NULL,
    value TEXT NOT NULL,
    origin TEXT NOT NULL,
    source_event_id TEXT,
    user_id TEXT,
    description TEXT NOT NULL,
    tool_only INTEGER NOT NULL,
    FOREIGN KEY (session, position) REFERENCES verdicts
);

CREATE TABLE people (
    session INTEGER NOT NULL REFERENCES sessions,
    user_id TEXT NOT NULL,
    display_name TEXT NOT NULL,
    PRIMARY KEY (session, user_id)
);

CREATE VIEW attributed_actions AS
SELECT session, position, sid, id, ts, name, args_ran, status, statement, relation, method, confidence, basis, uncertain
FROM actions JOIN events USING (session, position) JOIN verdicts USING (session, position) JOIN sessions USING (session);

-- Indexes, which are built once the rows are in.
CREATE INDEX sessions_by_sid ON sessions (sid);
CREATE INDEX events_by_id ON events (id);
CREATE INDEX events_by_time ON events (ts);
CREATE INDEX actions_by_name ON actions (name);
CREATE INDEX candidates_by_event ON candidates (session, position);
CREATE INDEX candidates_by_user ON candidates (user_id);
CREATE INDEX markers_by_event ON markers (session, position);
CREATE INDEX sources_by_event ON sources (session, position);
CREATE INDEX reviews_by_event ON reviews (session, position);
CREATE INDEX reviews_by_user ON reviews (user_id);
