-- What clients prove with their owner's key. The relay can neither make nor check any of it.

-- Apart from `messages`, which a search reads from end to end.
CREATE TABLE proofs (
    message INTEGER PRIMARY KEY,
    proof TEXT NOT NULL
) STRICT;

-- A proof holds a digest of the text, from which a short secret could be guessed.
CREATE TRIGGER erase_proof AFTER UPDATE OF redacted ON messages WHEN new.redacted
BEGIN DELETE FROM proofs WHERE message = new.id; END;

-- The proofs of grants, approvals and retries, with the scopes of `grants`. One that ends a grant
-- stays, so that a machine that was off learns of it.
CREATE TABLE rules (
    agent INTEGER NOT NULL,
    scope TEXT NOT NULL,
    subject TEXT NOT NULL,
    proof TEXT NOT NULL,
    PRIMARY KEY (agent, scope, subject)
) STRICT, WITHOUT ROWID;

CREATE TABLE owner_keys (
    member INTEGER PRIMARY KEY,
    key TEXT NOT NULL
) STRICT;

-- The id and the path of the key that each token last signed in with.
CREATE TABLE token_keys (
    token TEXT PRIMARY KEY,
    key TEXT NOT NULL,
    path TEXT NOT NULL,
    checks INTEGER,
    host TEXT
) STRICT, WITHOUT ROWID;

CREATE TRIGGER drop_token_key AFTER DELETE ON tokens
BEGIN DELETE FROM token_keys WHERE token = old.hash; END;

-- Keys on their way to another machine, sealed under a secret that only the link has.
CREATE TABLE invite_boxes (
    invite TEXT PRIMARY KEY,
    box BLOB NOT NULL,
    used_by TEXT
) STRICT, WITHOUT ROWID;

CREATE INDEX invite_boxes_by_token ON invite_boxes (used_by);

CREATE TRIGGER drop_invite_box AFTER DELETE ON invites
BEGIN DELETE FROM invite_boxes WHERE invite = old.hash; END;
