-- Times are RFC 3339. Plans and values are JSON.
CREATE TABLE plans (
    id      TEXT PRIMARY KEY,
    content TEXT NOT NULL
) STRICT;

-- Only ever added to. A plan's status is that of its last event.
CREATE TABLE events (
    number INTEGER PRIMARY KEY,
    plan   TEXT NOT NULL REFERENCES plans,
    time   TEXT NOT NULL,
    actor  TEXT NOT NULL,
    status TEXT NOT NULL
) STRICT;
CREATE INDEX events_by_plan ON events (plan, number);

-- How far each change has come. One with no row is untouched.
CREATE TABLE steps (
    plan     TEXT NOT NULL REFERENCES plans,
    position INTEGER NOT NULL,
    state    TEXT NOT NULL,
    held     TEXT,
    note     TEXT,
    PRIMARY KEY (plan, position)
) STRICT, WITHOUT ROWID;
