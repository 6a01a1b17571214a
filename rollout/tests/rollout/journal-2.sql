PRAGMA user_version = 2;
CREATE TABLE orders (number INTEGER PRIMARY KEY, after_event INTEGER NOT NULL, content TEXT NOT NULL, action TEXT NOT NULL, plan TEXT REFERENCES plans) STRICT;
CREATE INDEX orders_by_action ON orders (action, plan, number);
INSERT INTO orders VALUES (1, 2, '{"action":"frozen","actor":"on-call","plan":null,"reason":"launch","time":"2026-12-25T07:00:00Z"}', 'frozen', NULL);
