-- Signing in, and grants.

-- name: token
SELECT * FROM tokens WHERE hash = ?;

-- name: tokens_of
SELECT * FROM tokens WHERE member = ?;

-- name: tokens_starting
SELECT * FROM tokens WHERE hash >= ?1 AND hash < ?1 || 'g';

-- name: turn_by_token
SELECT * FROM turns WHERE token = ?;

-- name: turns_with_token
SELECT * FROM turns INDEXED BY turns_unfinished WHERE agent = ? AND issuer = ? AND NOT ended;

-- name: invite
SELECT * FROM invites WHERE hash = ?;

-- name: unused_invites (scans)
SELECT * FROM invites WHERE used_by IS NULL AND expires > ? ORDER BY id;

-- name: all_grants (scans)
SELECT agent, scope, subject, level FROM grants;

-- name: set_grant
INSERT OR REPLACE INTO grants VALUES (NULL, ?, ?, ?, ?);

-- name: drop_grant
DELETE FROM grants WHERE agent = ? AND scope = ? AND subject = ?;

-- name: drop_old_invites (scans)
DELETE FROM invites WHERE expires < ?;

-- name: set_stored
INSERT OR REPLACE INTO accounts VALUES (?, ?);
