-- What people ordered that moved no plan: approvals, freezes, and what was refused. Only ever added to.
CREATE TABLE orders (
    number      INTEGER PRIMARY KEY,
    -- The number of the last event before it, which orders the two tables whatever the clock did.
    after_event INTEGER NOT NULL,
    -- JSON.
    content     TEXT NOT NULL,
    action      TEXT NOT NULL,
    plan        TEXT REFERENCES plans
) STRICT;
CREATE INDEX orders_by_action ON orders (action, plan, number);
