-- Each turn's change to a repository. Its patch is a row of `files` at position -1.
CREATE TABLE changes (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    delivery INTEGER NOT NULL,
    fence INTEGER NOT NULL,
    thread INTEGER NOT NULL,
    file INTEGER,
    sealed INTEGER NOT NULL,
    files INTEGER NOT NULL,
    added INTEGER NOT NULL,
    removed INTEGER NOT NULL,
    fingerprints TEXT NOT NULL,
    UNIQUE (delivery, fence)
) STRICT;
CREATE INDEX changes_by_thread ON changes (thread);

-- The sums of its changes, which every view of a delivery shows.
ALTER TABLE work ADD COLUMN changed_files INTEGER NOT NULL DEFAULT 0;
ALTER TABLE work ADD COLUMN added INTEGER NOT NULL DEFAULT 0;
ALTER TABLE work ADD COLUMN removed INTEGER NOT NULL DEFAULT 0;
ALTER TABLE work ADD COLUMN branch TEXT;
