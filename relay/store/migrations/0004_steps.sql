-- One row for each delivery that has steps. `id` is the delivery's.
CREATE TABLE step_logs (
    id INTEGER PRIMARY KEY,
    agent INTEGER NOT NULL,
    updated REAL NOT NULL,
    size INTEGER NOT NULL,
    erased INTEGER NOT NULL
) STRICT;
CREATE INDEX step_logs_by_age ON step_logs (updated) WHERE NOT erased;
CREATE INDEX step_logs_to_erase ON step_logs (id) WHERE erased AND size > 0;

-- The box comes last, so that the other columns can be read without it.
CREATE TABLE step_batches (
    id INTEGER PRIMARY KEY,
    delivery INTEGER NOT NULL,
    fence INTEGER NOT NULL,
    start INTEGER NOT NULL,
    stop INTEGER NOT NULL,
    last INTEGER NOT NULL,
    tools BLOB NOT NULL,
    box BLOB NOT NULL,
    UNIQUE (delivery, fence, stop)
) STRICT;

-- A steer is work of its own, so one that no turn takes is simply the next request.
ALTER TABLE work ADD COLUMN steers INTEGER;
ALTER TABLE work ADD COLUMN steer_now INTEGER NOT NULL DEFAULT 0;
ALTER TABLE work ADD COLUMN steer_state TEXT
    CHECK (steer_state IS NULL OR steers IS NOT NULL
        AND (steer_state = 'waiting' OR steer_state = 'taken' OR steer_state = 'missed'));
ALTER TABLE work ADD COLUMN steered INTEGER NOT NULL DEFAULT 0;
ALTER TABLE work ADD COLUMN new_session INTEGER NOT NULL DEFAULT 0;
CREATE INDEX work_steers ON work (steers) WHERE steers IS NOT NULL;

-- For the digest.
CREATE INDEX work_ended ON work (channel, since) WHERE NOT open;
CREATE TABLE looks (
    member INTEGER PRIMARY KEY,
    looked REAL NOT NULL
) STRICT;
