-- What the parameters of a plan rest on, if a search chose them. It is no part of the plan's id.
CREATE TABLE origins (
    plan    TEXT PRIMARY KEY REFERENCES plans,
    -- JSON.
    content TEXT NOT NULL
) STRICT;

-- What was measured around each apply, trial and rollback. Only ever added to.
CREATE TABLE measurements (
    number  INTEGER PRIMARY KEY,
    plan    TEXT NOT NULL REFERENCES plans,
    -- JSON.
    content TEXT NOT NULL
) STRICT;
CREATE INDEX measurements_by_plan ON measurements (plan, number);
