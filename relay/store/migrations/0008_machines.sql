-- Columns are in the order of the fields in machines.py, which says what they mean.

CREATE TABLE machines (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    owner INTEGER NOT NULL,
    name TEXT NOT NULL,
    folded TEXT NOT NULL,
    channel INTEGER NOT NULL,
    linked REAL NOT NULL,
    token TEXT UNIQUE,
    key TEXT NOT NULL,
    UNIQUE (owner, folded)
) STRICT;

CREATE TABLE profiles (
    id INTEGER PRIMARY KEY,
    runner TEXT NOT NULL,
    model TEXT NOT NULL,
    effort TEXT NOT NULL,
    machine TEXT NOT NULL,
    folder TEXT NOT NULL,
    branch TEXT NOT NULL,
    settings TEXT NOT NULL
) STRICT;

ALTER TABLE members ADD COLUMN machine INTEGER;
ALTER TABLE invites ADD COLUMN machine TEXT;
