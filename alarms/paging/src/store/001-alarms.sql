-- Each `content` is JSON. Only the server writes these two, and always in one transaction.
CREATE TABLE alarms (
    key     TEXT PRIMARY KEY,
    content TEXT NOT NULL
) STRICT;

CREATE TABLE outbox (
    id       INTEGER PRIMARY KEY,
    receiver TEXT NOT NULL,
    content  TEXT NOT NULL
) STRICT;

-- Operators write these two, through the server or beside it.
CREATE TABLE acknowledgements (
    key     TEXT PRIMARY KEY,
    content TEXT NOT NULL
) STRICT;

CREATE TABLE silences (
    id           INTEGER PRIMARY KEY AUTOINCREMENT,
    until_second INTEGER NOT NULL,
    content      TEXT NOT NULL
) STRICT;
