-- The journal's lasting id, by which the relay knows this home.
CREATE TABLE journal (id TEXT NOT NULL);
INSERT INTO journal VALUES (lower(hex(randomblob(12))));

-- A row is on disk before its turn starts. It stays, without text, as a mark that it ran.
CREATE TABLE turns (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    delivery INTEGER NOT NULL,
    fence INTEGER NOT NULL,
    turn INTEGER NOT NULL,
    channel TEXT NOT NULL,
    seq INTEGER NOT NULL,
    resumable INTEGER NOT NULL,  -- a model's turn, not a command's
    instance TEXT,               -- the process that runs it; NULL once the relay has its outcome
    outcome BLOB                 -- the `finish` call, as JSON, until the relay has it
);

-- `setting` is all that must be equal for a session to be used again, such as the tier.
CREATE TABLE sessions (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    setting TEXT NOT NULL,
    memory BLOB NOT NULL,        -- `sessions.Memory`, as JSON
    used REAL NOT NULL,
    instance TEXT                -- the process that has a turn in it
);
CREATE INDEX sessions_by_use ON sessions (used);

CREATE TABLE threads (
    channel TEXT NOT NULL,
    thread INTEGER NOT NULL,
    setting TEXT NOT NULL,
    session INTEGER NOT NULL REFERENCES sessions ON DELETE CASCADE,
    UNIQUE (channel, thread, setting)
);
CREATE INDEX threads_by_session ON threads (session);

-- The session that each sender used last.
CREATE TABLE senders (
    channel TEXT NOT NULL,
    sender TEXT NOT NULL,
    session INTEGER NOT NULL REFERENCES sessions ON DELETE CASCADE,
    PRIMARY KEY (channel, sender)
);

-- Deliveries that are running on a session, or were parked on it when last heard of.
CREATE TABLE open_work (
    delivery INTEGER PRIMARY KEY,
    seq INTEGER NOT NULL,
    session INTEGER NOT NULL REFERENCES sessions ON DELETE CASCADE
);
