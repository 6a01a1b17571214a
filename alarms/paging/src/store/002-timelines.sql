-- What happened to each alarm that is open, or is in `resolved`. `alarm` is its id, and `content` is JSON.
CREATE TABLE events (
    number  INTEGER PRIMARY KEY,
    alarm   TEXT NOT NULL,
    content TEXT NOT NULL
) STRICT;
CREATE INDEX events_by_alarm ON events (alarm, number);

-- Each alarm as it was when it last ended.
CREATE TABLE resolved (
    id       TEXT PRIMARY KEY,
    second   INTEGER NOT NULL,
    -- These come and go all day, and must not push the others out.
    is_minor INTEGER NOT NULL,
    content  TEXT NOT NULL
) STRICT;
