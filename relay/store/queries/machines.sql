-- Linked machines.

-- name: machine_by_token
SELECT * FROM machines WHERE token = ?;

-- name: machines_of
SELECT * FROM machines WHERE owner = ? ORDER BY folded;

-- name: machine_named
SELECT * FROM machines WHERE owner = ? AND folded = ?;
