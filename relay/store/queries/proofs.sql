-- Proofs, and the ids and paths of keys.

-- name: proof
SELECT proof FROM proofs WHERE message = ?;

-- name: keep_proof
INSERT INTO proofs VALUES (?, ?);

-- name: drop_proof
DELETE FROM proofs WHERE message = ?;

-- name: rules
SELECT subject, proof FROM rules WHERE agent = ? AND scope = ?;

-- name: rule
SELECT proof FROM rules WHERE agent = ? AND scope = ? AND subject = ?;

-- name: rule_scopes
SELECT DISTINCT scope FROM rules WHERE agent = ?;

-- name: drop_rule
DELETE FROM rules WHERE agent = ? AND scope = ? AND subject = ?;

-- name: consents
SELECT proof FROM rules WHERE agent = ? AND scope IN (?, ?);

-- name: keep_rule
INSERT OR REPLACE INTO rules VALUES (?, ?, ?, ?);

-- name: owner_key
SELECT key FROM owner_keys WHERE member = ?;

-- name: set_owner_key
INSERT OR REPLACE INTO owner_keys VALUES (?, ?);

-- name: token_key
SELECT key, path FROM token_keys WHERE token = ?;

-- name: set_token_key
INSERT INTO token_keys VALUES (?1, ?2, ?3, ?4, NULL)
ON CONFLICT DO UPDATE SET key = ?2, path = ?3, checks = ?4, host = NULL;

-- name: has_served
SELECT host IS NOT NULL FROM token_keys WHERE token = ?;

-- name: set_checks
UPDATE token_keys SET checks = ?2, host = ?3
WHERE token = ?1 AND (checks IS NOT ?2 OR host IS NOT ?3);

-- name: keys_of
SELECT hash, coalesce(key, ''), coalesce(path, ''), checks, host
FROM tokens LEFT JOIN token_keys ON token = hash WHERE member = ?;

-- name: key_paths_of (scans)
SELECT member, path FROM token_keys CROSS JOIN tokens ON hash = token
CROSS JOIN members ON members.id = member
WHERE owner = ? AND NOT removed AND path != '' ORDER BY tokens.id;

-- name: keep_box
INSERT OR REPLACE INTO invite_boxes VALUES (?, ?, NULL);

-- name: drop_expired_boxes (scans)
DELETE FROM invite_boxes
WHERE used_by IS NULL AND (SELECT expires FROM invites WHERE hash = invite) < ?;

-- name: other_boxes_of (scans)
SELECT count(*) FROM invite_boxes CROSS JOIN invites ON hash = invite
WHERE inviter = ? AND invite != ?;

-- name: box
SELECT box FROM invite_boxes WHERE invite = ?;

-- name: hand_out_box
UPDATE invite_boxes SET used_by = ? WHERE invite = ?;

-- name: drop_box
DELETE FROM invite_boxes WHERE used_by = ?;
