-- Restoring a backup.

-- name: highest_seq (scans)
SELECT max((SELECT max(id) FROM messages
    WHERE id BETWEEN channels.id << 40 AND ((channels.id + 1) << 40) - 1) & ((1 << 40) - 1))
FROM channels;

-- name: mark_restored_work (scans)
UPDATE work SET restored = 1 WHERE open;

-- name: drop_pushed_mail (scans)
-- It stays in the inbox, and its webhook may have had it since the backup.
DELETE FROM pushes WHERE delivery IN (SELECT id FROM mail);

-- name: skip_member_ids (scans)
INSERT OR REPLACE INTO sqlite_sequence (rowid, name, seq)
SELECT (SELECT rowid FROM sqlite_sequence WHERE name = 'members'), 'members',
    max(coalesce((SELECT seq FROM sqlite_sequence WHERE name = 'members'), 0) + 1000000, ?);
