-- The stored replies to recent writes, and the texts that they quote.

-- name: receipt
SELECT op, reply FROM receipts WHERE member = ? AND key = ?;

-- name: keep_receipt
INSERT OR IGNORE INTO receipts VALUES (?, ?, ?, ?, ?);

-- name: keep_quote
INSERT OR IGNORE INTO quotes VALUES (?, ?, ?);

-- name: receipts_quoting
SELECT member, key, length(reply) FROM quotes JOIN receipts USING (member, key)
WHERE text IN (?, ?);

-- name: old_receipts
SELECT member, key, length(reply) FROM receipts WHERE ts < ? LIMIT 500;

-- name: erase_receipt
UPDATE receipts SET reply = NULL WHERE member = ? AND key = ?;

-- name: drop_receipt
DELETE FROM receipts WHERE member = ? AND key = ?;

-- name: drop_quotes
DELETE FROM quotes WHERE member = ? AND key = ?;
