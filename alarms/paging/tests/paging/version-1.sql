-- What the first release wrote. Every later one must read it.
CREATE TABLE alarms (key TEXT PRIMARY KEY, content TEXT NOT NULL) STRICT;
CREATE TABLE outbox (id INTEGER PRIMARY KEY, receiver TEXT NOT NULL, content TEXT NOT NULL) STRICT;
CREATE TABLE acknowledgements (key TEXT PRIMARY KEY, content TEXT NOT NULL) STRICT;
CREATE TABLE silences (
    id INTEGER PRIMARY KEY AUTOINCREMENT, until_second INTEGER NOT NULL, content TEXT NOT NULL
) STRICT;
INSERT INTO alarms VALUES ('link-down/a/p1', '{
    "id": "0a1b2c3d", "key": "link-down/a/p1", "check": "link-down", "severity": "critical",
    "device": "a", "port": "p1", "site": null, "since": "2026-12-25T06:00:00Z", "summary": "down",
    "action": "look", "evidence": [], "affected": [{"device": "b", "port": "p1"}],
    "affected_ports": 1, "source": "weir", "opened": "2026-12-25T06:00:05Z", "stale": false,
    "muted": null, "acknowledged": null, "paged": {"hook": "critical"}, "witnesses": ["a"],
    "partly_checked": false}');
INSERT INTO outbox SELECT 1798178405000000, 'hook', '{
    "id": 1798178405000000, "time": "2026-12-25T06:00:05Z",
    "event": {"type": "trigger", "replaces": null, "alarm": ' || content || '}}' FROM alarms;
INSERT INTO acknowledgements VALUES ('link-down/a/p1',
    '{"by": "ada", "time": "2026-12-25T06:01:00Z", "note": null, "severity": "critical"}');
INSERT INTO silences VALUES (3, 1798185600, '{
    "id": 0, "keys": [], "checks": ["optics"], "sites": [], "devices": ["a"], "ports": [],
    "from": "2026-12-25T06:00:00Z", "until": "2026-12-25T08:00:00Z", "by": "ada", "reason": null}');
PRAGMA user_version = 1;
