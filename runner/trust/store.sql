-- The newest proved rule for each subject that this home has ever seen. None is ever deleted.
CREATE TABLE IF NOT EXISTS rules (
    subject TEXT PRIMARY KEY,
    at REAL NOT NULL,
    proof TEXT NOT NULL
) WITHOUT ROWID;

-- The proofs that have started or resumed a turn, or allowed a call. Each does so once.
CREATE TABLE IF NOT EXISTS tickets (
    id TEXT PRIMARY KEY,
    at REAL NOT NULL
) WITHOUT ROWID;

-- How far each request has come. `lease` names its latest turn.
CREATE TABLE IF NOT EXISTS runs (
    request TEXT PRIMARY KEY,
    lease TEXT NOT NULL,
    at REAL NOT NULL,
    run BLOB NOT NULL  -- `store.Run`, as JSON
) WITHOUT ROWID;
CREATE INDEX IF NOT EXISTS runs_by_lease ON runs (lease);
